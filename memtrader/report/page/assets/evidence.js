// Builds the parts of a day's panel that show the decision's inputs: the recalled memories, the documents, and the exact requests.

const REQUESTS = {
  chat: "The program's conversation with the model",
  decision: "The request for the decision",
  action: "The request that measured how likely the model found each action",
  citation: "A request that showed one memory alone, to choose what to cite",
  reason: "The request for the reason",
  ask: "The strategy's request",
};

/** Tell whether the user had a memory pinned on a day. */
const wasPinned = ({ life }, date) => life.findLast(([day, event]) => day <= date && event.endsWith("pinned"))?.[1] === "pinned";

function recalledRow({ ticker, memories }, day, recalled) {
  const memory = memories.get(recalled.id);
  const weightOf = (name) => RUN.score_weights[name === "relevance" && recalled.layer === "reflection" ? "reflection" : name];
  const part = (name) => el("span", `${name} ${weightOf(name)} × ${recalled[name].toFixed(2)}`, meter(recalled[name]));
  const age = recalled.age ? `${plural(recalled.age, "trading day")} old` : "today";
  const [isCited, isPinned] = [day.cited.includes(recalled.id), wasPinned(memory, day.date)];
  return el("li", el(
    `a.row.${isCited ? "marked" : ""}`,
    { href: memoryLink(ticker, recalled.id) },
    el(
      "span.about",
      isCited && el("span.tag.cited", "cited"),
      isPinned && el("span.tag.yours", memory.kind === "your_note" ? "from you" : "pinned by you"),
      recalled.reserved && !isPinned && el("span.tag", "always shown"),
      recalled.first_told && el("span.tag", `first reported ${plural(recalled.first_told, "day")} ago`),
      recalled.text && el("span.tag", "its record on this day"),
      [`[${recalled.id}] ${recalled.layer} layer`, memoryKind(memory), age].filter(Boolean).join(" · "),
    ),
    memory.facts && el("span", `${memory.facts} The model concluded:`),
    el("span", recalled.text ?? memory.text),
    el("span.parts", el("b", `score ${recalled.score.toFixed(2)} =`), ["relevance", "recency", "importance"].map(part)),
  ));
}

const JUDGEMENTS = {
  good: "The model read these together, and judged the new item good for the company",
  bad: "The model read these together, and judged the new item bad for the company",
  unrelated: "The model read these together, and judged them unrelated",
};

/** Show one of a day's documents below the earlier memories that bear on it, with the model's reading of them. */
function linkCard({ ticker, memories }, day, detail, { source, earlier, judgement, thought }) {
  const row = (id) => {
    const [memory, { age }] = [memories.get(id), detail.recalled.find((recalled) => recalled.id === id)];
    const when = id === source ? "New on this day" : age ? `${plural(age, "trading day")} earlier` : "Earlier that day";
    const about = el("span.about", day.cited.includes(id) && el("span.tag.cited", "cited"), el("b", when), ` · ${spaced(memory.kind)} · [${id}]`);
    return el("li", el("a.row", { href: memoryLink(ticker, id) }, about, el("span", memory.text)));
  };
  const reading = judgement && el("p.reading", `${JUDGEMENTS[judgement]}: `, el("q", thought));
  return el("div.link", el("ul.rows", [...earlier.toReversed(), source].map(row)), reading);
}

function linksPart(stock, day, detail) {
  const cards = detail.links.map((each) => linkCard(stock, day, detail, each));
  return cards.length ? [el("h3", "Earlier memories that bear on this day's news"), ...cards] : [];
}

function recalledPart(stock, day, detail) {
  if (!RUN.is_agent && !detail.recalled.length) return [];
  const rank = ({ id }) => 2 * day.cited.includes(id) + wasPinned(stock.memories.get(id), day.date);
  const rows = detail.recalled.toSorted((a, b) => rank(b) - rank(a));
  const order = day.cited.length ? "Those that the decision cites come first." : "The decision cites none of them.";
  const how = RUN.calibrated && day.cited.length > 0 && " In calibrated mode, a cited memory agrees with the action, but need not have caused it.";
  return [
    el("h3", "Memories recalled"),
    el("p.quiet", rows.length ? [order, how] : "No memory was recalled."),
    el("ul.rows.recalled", rows.map((recalled) => recalledRow(stock, day, recalled))),
    detail.cut > 0 && el("p.banner.cut", `${detail.cut} more were recalled, but did not fit in the prompt. The setting agent.prompt_tokens limits its size.`),
    rows.length > 0 && RUN.is_agent && el(
      "p.quiet",
      "Each layer gives the prompt its memories with the highest scores. A score adds up three parts, each times its weight: ",
      "how like this day's news the memory is, how recent it is, and how important. The day's leading documents are always shown, whatever their score.",
    ),
  ];
}

const USES = ["in this day's prompt", "in a later prompt", "remembered, but in no prompt", "dropped"];
const FATES = {
  duplicate: "it repeats another", over_cap: "over the daily limit on news", too_old: "too old", empty: "it has no text", refused: "refused by the provider",
  summarized: "summarized by the model", excerpted: "cut to its key facts", shortened: "cut short",
};

function useOf(document, detail) {
  if (!RUN.is_agent) return document.fate;
  if (!document.memory) return USES[3];
  return USES[detail.recalled.some(({ id }) => id === document.memory) ? 0 : document.was_shown ? 1 : 2];
}

function documentsPart({ ticker }, detail, heading, found) {
  const documents = detail.documents.map((each, n) => ({ ...each, use: useOf(each, detail), isFound: String(n) === found }));
  documents.sort((a, b) => USES.indexOf(a.use) - USES.indexOf(b.use));
  const row = ({ published_at: published, kind, title, fate, memory, use, isFound }) => el("li", el(
    `${memory ? "a" : "div"}.row.${isFound ? "found" : ""}`,
    memory ? { href: memoryLink(ticker, memory) } : {},
    el(
      "span.about",
      el(`span.tag.${use === USES[0] ? "cited" : ""}`, use === "dropped" ? `dropped: ${FATES[fate] ?? fate}` : use),
      [spaced(kind), memory && FATES[fate], `published ${utc(published)}`].filter(Boolean).join(" · "),
    ),
    el("span", title),
  ));
  const copies = RUN.is_agent ? "dropped" : "exact copies";
  const uses = [...documents.map(({ use }) => use), ...Array(detail.copies).fill(copies)];
  const counts = [...new Set(uses)].map((use) => `${uses.filter((other) => other === use).length} ${use}`);
  const last = detail.copies > 0 && el("li", el("div.row.about", `${detail.copies} more were exact copies of these.`));
  const list = el("details.documents", el("summary", `${uses.length} arrived: ${counts.join("; ")}`), el("ul.rows", documents.map(row), last));
  list.open = documents.some(({ isFound }) => isFound);
  return [el(heading, "The day's documents"), uses.length ? list : el("p.quiet", RUN.lists_documents ? "No document arrived." : "This strategy reads no documents.")];
}

function toolCallsPart({ ticker }, day, detail) {
  if (!detail.tool_calls) return [];
  const row = ({ call, answer, is_error }) => el(
    "details.request.tool-call",
    el("summary", is_error && el("span.failed", "Refused: "), el("code", call)),
    el("pre.reply", answer),
  );
  const rest = detail.calls_left_out > 0 && elsewhere(`${plural(detail.calls_left_out, "further call")} did not fit this page.`, "quiet", "show", ticker, day.date);
  return [el("h3", "The program's tool calls"), el("p.quiet", "They are in the order in which they were made. Open one to see its answer."), ...detail.tool_calls.map(row), rest];
}

function requestsPart({ ticker }, day, detail) {
  const request = (exchange) => {
    const scores = Object.entries(exchange.scores).map(([label, score]) => `${label}: ${score.toFixed(3)}`);
    return el(
      "details.request",
      el("summary", REQUESTS[exchange.purpose] ?? "The second request, after a reply that could not be used"),
      exchange.prompt.map((message) => [el("div.about", message.role), el("pre", message.content)]).flat(),
      (exchange.text || !scores.length) && [
        el("div.about", `reply${exchange.truncated ? ", cut off at the output limit" : ""}`),
        el("pre.reply", exchange.text || el("i", "(empty)")),
      ],
      scores.length > 0 && [el("div.about", "log-probabilities, before the model's bias was corrected"), el("pre.reply", scores.join("\n"))],
    );
  };
  const requests = detail.exchanges.map(request);
  if (!requests.length) return [];
  requests[0].open = true;
  return [el("h3", "The exact prompt and reply"), ...requests, elsewhere("The day's other requests, such as those for summaries and labels, are in the journal.", "quiet", "show", ticker, day.date, "--json")];
}
