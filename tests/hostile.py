HOSTILE = (
    '=HYPERLINK("x") </script><script>window.owned = 1</script><img src=x onerror="window.owned = 1"> <!-- '
    "[bold red]shout[/] [link=x] :smile: \x1b[2J\x1b]0;title\x07 {{ 7 * 7 }}"
)
SPELLED_OUT = HOSTILE.replace("\x1b", "\\x1b").replace("\x07", "\\x07")
