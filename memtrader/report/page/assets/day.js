// One day in the panel: the decision, what followed, what was recalled, and the exact requests.

const POSITIONS = { 1: "long", 0: "flat", "-1": "short" };
const REQUESTS = {
  decision: "The decision's request",
  action: "The request that scored the actions",
  reason: "The request for the reason",
  ask: "The strategy's request",
};

async function dayPanel(ticker, date) {
  const day = dayOf(ticker, date);
  if (!day) return [panelHeader(`${ticker}, ${date}`), el("p", "This run has no decision on that day.")];
  const [memories, details] = await Promise.all([memoriesOf(ticker), detailsOf(ticker)]);
  // The arrows follow the list's filter, so that they can step from one trade or wrong call to the next.
  const listed = chosenDays(ticker);
  const days = listed.includes(day) && isFiltered() ? listed : daysOf(ticker);
  const neighbours = [-1, 1].map((step) => days[days.indexOf(day) + step]).map((other) => other && dayLink(ticker, other.date));
  const detail = details[date];
  return [
    panelHeader([`${ticker}, ${date} `, actionMark(day.action)], ...neighbours),
    day.warmup && el("p.banner", "A warm-up day: it was decided, but neither traded nor scored."),
    ...decisionPart(ticker, day),
    ...outcomePart(ticker, day, memories),
    ...(detail?.limits ?? []).map((limit) => el("p.limit", limit)),
    ...(detail
      ? [...recalledPart(ticker, day, detail, memories), ...documentsPart(ticker, detail), ...requestsPart(ticker, day, detail)]
      : [elsewhere("This page does not hold this day's memories and prompt.", "banner", "show", ticker, date)]),
  ];
}

function decisionPart(ticker, day) {
  const citations = day.cited.map((id) => [" ", el("a.citation", { href: memoryLink(ticker, id) }, `[${id}]`)]).flat();
  const chances = Object.entries(day.probabilities ?? {}).map(([action, chance]) => [
    actionMark(action), el("span", `${Math.round(100 * chance)}%`), el(`div.${action}`, meter(chance)),
  ]);
  return [
    el("p.lead", day.action === "failed" && el("span.failed", "No valid decision: "), day.reason, citations),
    chances.length > 0 && el("div.chances", chances.flat()),
    el(
      "p.quiet",
      chances.length > 0 && "The model's usual lean is taken out of these. ",
      day.by_code && "The reason was put together by code, not written by a model. ",
      `Decided at ${utc(day.made_at)}, while ${POSITIONS[day.position]}. `,
      RUN.is_agent && `Its prompt told it to be risk-${day.stance}. `,
      day.conviction !== undefined && `Its conviction was ${Math.round(100 * day.conviction)}%. `,
      day.weight !== undefined && `It asked for a weight of ${+(100 * day.weight).toFixed(1)}%. `,
      day.recorded_at && `Really made at ${utc(day.recorded_at)}, before its day had a bar. `,
    ),
  ];
}

function outcomePart(ticker, day, memories) {
  const trades = tradesOn(ticker, day.date).map(
    (trade) => `${trade.side === "buy" ? "Bought" : "Sold"} ${trade.value.toLocaleString("en")} worth at ` +
      `${trade.price.toLocaleString("en", { maximumSignificantDigits: 5 })}, to be ${POSITIONS[trade.position]}` +
      `${trade.cause === "decision" ? "" : ` (${trade.cause.replace("_", " ")})`}. `,
  );
  const [, , held, gain] = RUN.tickers[ticker].prices.find(([date]) => date === day.date) ?? [];
  const isAtClose = RUN.protocol === "finllm" || RUN.tickers[ticker].without_open.includes(day.date);
  const later = RUN.horizon - !isAtClose;
  const end = !RUN.is_daily ? "the last close of the holding" : later ? `the close ${plural(later, "day")} later` : "its close";
  const span = `from this day's ${isAtClose ? "close" : "open"} to ${end}`;
  const { outcome } = day;
  const lesson = memories.get(day.reflection_id);
  const unsettled = day.action === "failed" ? "A failed decision gets no outcome or lesson." : "Its outcome is not known yet.";
  return [
    el("h3", "What happened next"),
    held !== undefined && el(
      "p",
      trades.length ? trades : `No trade: it stayed ${POSITIONS[held]}. `,
      RUN.protocol === "finllm" && day.action === "hold" && trades.length > 0 && "Under the FinLLM rules, hold means no position. ",
      RUN.is_pooled
        ? `From the last close to this one, ${ticker} made ${percent(gain)} for the whole account.`
        : `From the last close to this one, its ${ticker} account made ${percent(gain)}.`,
    ),
    el(
      "p",
      outcome ? [`The call is judged ${span}: `, outcomeMark(outcome), ". "] : unsettled,
      outcome && day.action === "hold" && "A hold is neither right nor wrong. ",
      outcome?.gap ? `The stock had moved ${percent(outcome.gap)} in the night before.` : "",
    ),
    lesson && el("h3", "The lesson drawn"),
    lesson && el("p", lesson.text, " ", el("a", { href: memoryLink(ticker, lesson.id) }, `[${lesson.id}]`)),
  ];
}

function recalledPart(ticker, day, detail, memories) {
  if (!RUN.is_agent && !detail.recalled.length) return [];
  const isCited = (recalled) => day.cited.includes(recalled.id);
  const row = (recalled) => {
    const memory = memories.get(recalled.id);
    const part = (name) => el("span", `${name} ${recalled[name].toFixed(2)}`, meter(recalled[name]));
    const age = recalled.age ? `${plural(recalled.age, "day")} old` : "today";
    return el("li", el(
      `a.row.${isCited(recalled) ? "marked" : ""}`,
      { href: memoryLink(ticker, recalled.id) },
      el(
        "span.about",
        isCited(recalled) && el("span.tag.cited", "cited"),
        recalled.reserved && el("span.tag", "reserved place"),
        [`[${recalled.id}] ${recalled.layer}`, memoryKind(memory), age].filter(Boolean).join(" · "),
      ),
      el("span", recalled.text ?? memory.text),
      el("span.parts", el("b", `score ${recalled.score.toFixed(2)}`), ["relevance", "recency", "importance"].map(part)),
    ));
  };
  const citedFirst = detail.recalled.toSorted((a, b) => isCited(b) - isCited(a));
  const how = RUN.calibrated && " In calibrated mode, a citation agrees with the action, but need not have caused it.";
  return [
    el("h3", "Memories recalled"),
    el("p.quiet", citedFirst.length ? [day.cited.length ? "The cited ones first, then by score." : "By score. None was cited.", how] : "None."),
    el("ul.rows.recalled", citedFirst.map(row)),
    citedFirst.length > 0 && RUN.is_agent && el(
      "p.quiet",
      "A score is the weighted sum of three parts, each up to 1. Relevance is the likeness to the nearest of today's ",
      "documents, so those have 1 themselves. The leading ones have a reserved place, whatever their score.",
    ),
  ];
}

function documentsPart(ticker, { documents }) {
  const row = ({ published_at: published, kind, title, fate, memory }) => el("li", el(
    memory ? "a.row" : "div.row",
    memory ? { href: memoryLink(ticker, memory) } : {},
    el("span.about", el("span.tag", memory || !RUN.is_agent ? fate : `dropped: ${spaced(fate)}`), `${spaced(kind)} · published ${utc(published)}`),
    el("span", title),
  ));
  const dropped = documents.filter(({ memory }) => !memory).length;
  const summary = el("summary", `${documents.length} arrived${RUN.is_agent ? `, ${dropped || "none"} dropped` : ""}`);
  return [el("h3", "The day's documents"), documents.length ? el("details.documents", summary, el("ul.rows", documents.map(row))) : el("p.quiet", "None.")];
}

function requestsPart(ticker, day, detail) {
  const request = (exchange) => {
    const scores = Object.entries(exchange.scores).map(([label, score]) => `${label}: ${score.toFixed(3)}`);
    return el(
      "details.request",
      el("summary", REQUESTS[exchange.purpose] ?? "The repair request"),
      exchange.prompt.map((message) => [el("div.about", message.role), el("pre", message.content)]).flat(),
      (exchange.text || !scores.length) && [
        el("div.about", `reply${exchange.truncated ? ", cut off at the output limit" : ""}`),
        el("pre.reply", exchange.text || el("i", "(empty)")),
      ],
      scores.length > 0 && [el("div.about", "raw log-probabilities"), el("pre.reply", scores.join("\n"))],
    );
  };
  const requests = detail.exchanges.map(request);
  if (!requests.length) return [];
  requests[0].open = true;
  return [el("h3", "The exact prompt and reply"), ...requests, elsewhere("The day's other requests, such as those for summaries and labels, are in the journal.", "quiet", "show", ticker, day.date, "--json")];
}
