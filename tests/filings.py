"""Invented filings, in the forms that EDGAR serves."""

DISCUSSION = "Net sales of widgets rose 12% because more stores stocked them. " * 30


def _filler(topic):
    return f"<p>{f'This part describes {topic} at some length and with care. ' * 30}</p>"


def report(form="10-K", ticker="ACME", signed="February 5, 2025", discussion=DISCUSSION):
    items = {
        "10-K": [
            ("I", "1", "Business"),
            ("I", "1A", "Risk Factors"),
            ("II", "7", None),
            ("II", "8", "Financial Statements"),
        ],
        "10-Q": [("I", "1", "Financial Statements"), ("I", "2", None), ("I", "4", "Controls and Procedures")],
    }[form]
    contents, body, parts = [], [], set()
    for part, number, title in items:
        heading = title or "Management's Discussion and Analysis of Financial Condition and Results of Operations"
        if part not in parts:
            parts.add(part)
            contents.append(f"<tr><td>PART {part}</td></tr>")
            body.append(f"<h2>PART {part}</h2>")
        contents.append(
            f'<tr><td><a href="#i{number}">Item {number}.</a></td><td><a href="#i{number}">{heading}</a></td></tr>'
        )
        body.append(f'<div id="i{number}"></div><h3>Item {number}. {heading}</h3>')
        body.append(_filler(title.lower()) if title else f"<p>{discussion}</p>")
    return _page(form, ticker, f"<table>{''.join(contents)}</table>{''.join(body)}", signed)


def current_report(ticker="ACME", signed="March 4, 2025"):
    return _page("8-K", ticker, "<p>Item 5.02 Departure of Officers</p><p>The finance chief has resigned.</p>", signed)


def exhibit(text="Acme reports record sales."):
    return document(
        "EX-99.1", f"<html><head><title>ex991</title></head><body><p>{text}</p><p>More follows.</p></body></html>"
    )


def document(name, html):
    return f"<DOCUMENT>\n<TYPE>{name}\n<SEQUENCE>1\n<FILENAME>part.htm\n<TEXT>\n{html}\n</TEXT>\n</DOCUMENT>\n"


def submission(accepted, *documents):
    header = f"<SEC-HEADER>0000000001-25-000001.hdr.sgml\n<ACCEPTANCE-DATETIME>{accepted}\n</SEC-HEADER>\n"
    return f"<SEC-DOCUMENT>0000000001-25-000001.txt\n{header}{''.join(documents)}</SEC-DOCUMENT>\n"


def _page(form, ticker, body, signed):
    return (
        '<?xml version="1.0"?><html xmlns:dei="http://xbrl.sec.gov/dei/2024"><body>'
        f'<p>FORM <ix:nonNumeric name="dei:DocumentType">{form}</ix:nonNumeric></p>'
        f'<p><ix:nonNumeric name="dei:TradingSymbol"><span>{ticker}</span></ix:nonNumeric></p>'
        f"{body}<p>SIGNATURES</p><p>Date: {signed}</p></body></html>"
    )
