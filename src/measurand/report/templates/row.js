// One observation: its line in the list, and all of it when opened.
"use strict";

function optionTable(row) {
  const scored = row.logprobs?.length === row.options.length;
  const headings = ["", "option", ...(scored ? ["probability", "log"] : []), ""];
  const lines = row.shown.map((option, position) => {
    const logprob = scored ? (row.logprobs[option] ?? -Infinity) : 0;
    const chance = Math.exp(logprob);
    const bound = row.censored?.[option] ? "\u2264 " : "";
    const share = chance < 0.001 ? "< 0.1%" : `${bound}${(100 * chance).toFixed(1)}%`;
    const bar = `--share: ${bound ? 0 : 100 * chance}%`;
    const notes = [option === row.answer && "chosen", option === row.target && "right"];
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, row.labels[position]),
      element("td", { dir: "auto" }, row.options[option]),
      scored && element("td", { class: "bar number", style: bar }, share),
      scored && element("td", { class: "number" }, bound + logprob.toFixed(2)),
      element("td", {}, element("strong", {}, notes.filter(Boolean).join(", "))),
    );
  });
  const head = element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, lines));
}

function response(row) {
  // Spans count code points.
  const characters = Array.from(row.response);
  const [start, end] = row.span ?? [0, 0];
  const part = (from, to) => visible(characters.slice(from, to).join(""));
  return block(part(0, start), end > start && element("mark", {}, part(start, end)), part(end));
}

const optionText = (row, option) => [row.labels[row.shown.indexOf(option)], row.options[option]].filter(Boolean).join(". ");
const keyText = (row) => (row.target === null ? row.answers.join(" | ") : optionText(row, row.target));

// In words, beside the letters.
function answerText(row) {
  if (row.answer !== null) return optionText(row, row.answer);
  const isSelection = row.options.length && /^[A-Z](?:,? ?[A-Z])*$/.test(row.parsed ?? "");
  return isSelection ? row.parsed.match(/[A-Z]/g).map((letter) => optionText(row, letter.charCodeAt(0) - 65)).join("; ") : row.parsed;
}

// Formatted where it has Markdown or maths, with the raw text one switch away.
function readable(text, raw) {
  const html = observations.unpacked.formatted.get(text);
  if (html === undefined) return raw;
  // formatted.py has sanitised it, and the page's policy runs and loads nothing else.
  const formatted = Object.assign(element("div", { class: "formatted" }), { innerHTML: html });
  const box = element("input", { type: "checkbox" });
  raw.hidden = true;
  box.addEventListener("change", () => ([raw.hidden, formatted.hidden] = [!box.checked, box.checked]));
  return element("div", {}, formatted, raw, element("label", { class: "quiet" }, box, " Raw text"));
}

const thought = (text) => folded(`Thinking (${plural(text.length, "character")})`, textBlock(text));

function facts(row) {
  const was = (row.options.length ? row.options[row.was] : row.was) ?? "no answer";
  const groups = Object.entries(JSON.parse(row.groups)).map(([name, value]) => `${name}: ${value}.`);
  return [
    ...Object.entries(row.facts).map(([name, value]) => `${name}: ${value}.`),
    row.answers.length > 0 && `Expected: ${row.answers.join(" | ")}.`,
    row.ideal !== null && `Ideal: ${row.ideal.toFixed(3)}. Margin: ${row.margin?.toFixed(3) ?? "none"}.`,
    row.score !== null && ({ 0: "Graded wrong.", 1: "Graded right." }[row.score] ?? `Score: ${row.score}.`),
    row.file_score !== null && `The file's own score: ${row.file_score}.`,
    row.flags.includes("flipped") && `At the baseline: ${shortened(was, 200)}.`,
    row.first_label && `The first token chose ${row.first_label}.`,
    row.top_token !== null && `The likeliest token was ${JSON.stringify(row.top_token)}.`,
    row.written_token !== null && `The server wrote ${JSON.stringify(row.written_token)}.`,
    row.logprobs && row.options.length === 0 && `Log probability: ${row.logprobs[0]}.`,
    row.rule && `Read by the rule ${row.rule}.`,
    row.certainty && `The reading is ${row.certainty}.`,
    row.finish_reason && `Finish reason: ${row.finish_reason}.`,
    row.outcome && `Outcome: ${row.outcome}.`,
    row.truncated > 0 && `${row.truncated} tokens were cut from the front of the prompt.`,
    row.seconds && latencyText(row),
    row.prompt_tokens !== null && `Tokens: ${counted(row.prompt_tokens)} read, ${counted(row.completion_tokens ?? 0)} written.`,
    row.error && `No reply: ${row.error}.`,
    ...groups,
  ].filter(Boolean);
}

function details(prompt, row, conversation) {
  const titled = (title, body) => [element("h4", {}, title), body];
  const asked = prompt.flatMap(([title, text]) => titled(title, block(visible(text))));
  const plain = () => [
    ...asked,
    ...(row.reasoning === null ? [] : [thought(row.reasoning)]),
    ...(row.response === null ? [] : titled("Response", readable(row.response, response(row)))),
  ];
  return [
    ...(conversation ? conversationView(conversation, asked) : plain()),
    ...(row.options.length ? titled("Options", optionTable(row)) : []),
    element("p", { class: "quiet" }, facts(row).join(" ")),
    element("a", { href: addressOf({ ...view, item: row.index }) }, "This item under every variant, model and sample"),
  ];
}

function entry(index, varied, pattern) {
  const row = observations.row(index);
  const conversation = conversationOf(row);
  // With no key, the whole response is the answer, and a conversation has several.
  const isTold = !conversation || (conversation.turns.length === 1 && (row.answers.length || row.options.length));
  const answer = row.parsed === null || !isTold ? "" : `answer ${shortened(answerText(row), 60)}`;
  const about = [
    ...varied.map((name) => row[name]),
    row.order > 0 && !row.variant.startsWith("order") && `order ${row.order}`,
    row.repeat > 0 && `repeat ${row.repeat}`,
    row.item,
    answer,
  ];
  const tags = row.flags.map((flag) => element("span", { class: "tag" }, flag));
  const labels = about.filter(Boolean).flatMap((text, place) => [place > 0 && " \u00b7 ", isolated(text)]);
  const title = element("span", { dir: "auto", class: "title" }, shortened(row.question || row.response || row.item, 160));
  const excerpt = pattern && observations.excerpt(index, pattern);
  const lines = [title, element("span", { class: "quiet" }, labels, tags), faultLine(conversation)];
  const made = element("details", { class: "row" }, element("summary", {}, lines, excerpt && element("span", { class: "quiet", dir: "auto" }, excerpt)));
  markHits(made, pattern);
  const fill = async () => {
    made.append(...details(await observations.prompt(index, row), row, conversation));
    markHits(made, pattern);
  };
  made.addEventListener("toggle", fill, { once: true });
  return made;
}
