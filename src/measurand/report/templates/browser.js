// The item browser. items.py packs its data. Text enters the page only as text nodes.
"use strict";

const PAGE = 20;
const CHOICES = ["run", "model", "task", "readout", "variant"];
const SEARCHED = ["question", "response", "item"];
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
// One space between words is plain to see. Any other whitespace is not.
const HIDDEN = /((?<!\S) | (?!\S)|[^\S ]|[\u200b-\u200f\ufeff])/;
const MARKS = { " ": "\u00b7", "\t": "\u2192", "\n": "\u21b5" };
const FORMULA = /^(?:\s*[=+@-](?!\d+(?:\.\d+)?\s*$)|\s*[=@]|\t)/;

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

function escaped(character) {
  const code = character.charCodeAt(0);
  return (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(code < 256 ? 2 : 4, "0");
}

const spelledOut = (text) => text.replace(CONTROL, escaped);

function shortened(text, most) {
  return text.length > most ? Array.from(text.slice(0, 2 * most)).slice(0, most).join("") + "\u2026" : text;
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child) made.append(typeof child === "string" ? spelledOut(child) : child);
  }
  return made;
}

function visible(text) {
  return text.split(HIDDEN).map((part, index) => {
    if (index % 2 === 0) return part;
    if (!MARKS[part]) return element("span", { "data-mark": escaped(part) });
    return element("span", { "data-mark": MARKS[part], class: part === " " ? "space" : "" }, part);
  });
}

const block = (...parts) => element("pre", {}, ...parts, element("span", { "data-mark": "\u220e" }));

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

async function unpackPrompts(text) {
  const prompts = await unpack(text);
  const starts = [0];
  for (const length of prompts.lengths) starts.push(starts.at(-1) + length);
  return { ...prompts, starts };
}

class Observations {
  constructor(data, packedPrompts) {
    this.data = data;
    this.packedPrompts = packedPrompts;
  }

  row(index) {
    const row = {};
    for (const [name, { values, codes }] of Object.entries(this.data.columns)) {
      row[name] = values[codes[index]] ?? null;
    }
    for (const group of ["item_parts", "layout", "reading", "logprobs"]) {
      Object.assign(row, JSON.parse(row[group]));
    }
    row.flags = this.data.flag_names.filter((_, bit) => this.data.flags[index] & (1 << bit));
    return row;
  }

  // The prompt as titled blocks: one if its exact text is known, and otherwise one for each turn.
  async prompt(index, { run, model }) {
    this.prompts ??= unpackPrompts(this.packedPrompts);
    const { codes, pieces, starts, layouts } = await this.prompts;
    const own = pieces.codes.slice(starts[codes[index]], starts[codes[index] + 1]);
    const text = own.map((code) => pieces.values[code]).join("");
    if (text[0] === "P") return [["Prompt", text.slice(1)]];
    const turns = JSON.parse(text.slice(1));
    const shapes = layouts[run] ?? layouts[run ? `${run}: ${model}` : model];
    const layout = shapes?.[turns.map((turn) => turn.role).join(",")];
    // A layout has no place for calls.
    if (!layout || turns.some((turn) => turn.tool_calls)) {
      return turns.map((turn) => [`Prompt: ${turn.role}`, messageTexts(turn).filter(Boolean).join("\n")]);
    }
    const filled = layout.map((part) => {
      if (typeof part === "string") return part;
      const [turn, keepsStart, keepsEnd] = part;
      const content = keepsStart ? turns[turn].content : turns[turn].content.trimStart();
      return keepsEnd ? content : content.trimEnd();
    });
    return [["Prompt, in the chat template", filled.join("")]];
  }

  matching(query, choices) {
    const { columns, flags } = this.data;
    const holds = (text) => text.toLowerCase().includes(query);
    const inOptions = (parts) => JSON.parse(parts).options.some(holds);
    const tests = [...SEARCHED.map((name) => [name, holds]), ["item_parts", inOptions]];
    for (const [name, textsOf] of Object.entries(CONVERSATION_TEXTS)) {
      tests.push([name, (value) => textsOf(value).some((text) => text && holds(text))]);
    }
    const hits = query && tests.map(([name, test]) => [columns[name].codes, columns[name].values.map(test)]);
    return Array.from(flags.keys()).filter(
      (row) =>
        choices.every(([name, code]) => columns[name].codes[row] === code) &&
        (!hits || hits.some(([codes, found]) => found[codes[row]])),
    );
  }
}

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
      element("td", {}, row.options[option]),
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

function facts(row) {
  const was = (row.options.length ? row.options[row.was] : row.was) ?? "no answer";
  const groups = Object.entries(JSON.parse(row.groups)).map(([name, value]) => `${name}: ${value}.`);
  return [
    row.answers.length > 0 && `Expected: ${row.answers.join(" | ")}.`,
    row.ideal !== null && `Ideal: ${row.ideal.toFixed(3)}. Margin: ${row.margin?.toFixed(3) ?? "none"}.`,
    row.score !== null && `Score: ${row.score}.`,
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
    row.error && `No reply: ${row.error}.`,
    ...groups,
  ].filter(Boolean);
}

function details(prompt, row, conversation) {
  const titled = (title, body) => [element("h4", {}, title), body];
  const asked = prompt.flatMap(([title, text]) => titled(title, block(visible(text))));
  const plain = () => [
    ...asked,
    ...(row.reasoning === null ? [] : titled("Reasoning", block(visible(row.reasoning)))),
    ...(row.response === null ? [] : titled("Response", response(row))),
  ];
  return [
    ...(conversation ? conversationView(conversation, asked) : plain()),
    ...(row.options.length ? titled("Options", optionTable(row)) : []),
    element("p", { class: "quiet" }, facts(row).join(" ")),
  ];
}

function entry(observations, index, varied) {
  const row = observations.row(index);
  const conversation = conversationOf(row);
  // With no key, the whole response is the answer, and a conversation has several.
  const isTold = !conversation || (conversation.turns.length === 1 && (row.answers.length || row.options.length));
  const answer = row.parsed === null || !isTold ? "" : `answer ${shortened(row.parsed, 40)}`;
  const about = [
    ...varied.map((name) => row[name]),
    row.order > 0 && !row.variant.startsWith("order") && `order ${row.order}`,
    row.repeat > 0 && `repeat ${row.repeat}`,
    row.item,
    answer,
  ];
  const tags = row.flags.map((flag) => element("span", { class: "tag" }, flag));
  const line = element("span", { class: "quiet" }, about.filter(Boolean).join(" \u00b7 "), tags);
  const title = shortened(row.question || row.response || row.item, 160);
  const made = element("details", { class: "row" }, element("summary", {}, title, line, faultLine(conversation)));
  const fill = async () => made.append(...details(await observations.prompt(index, row), row, conversation));
  made.addEventListener("toggle", fill, { once: true });
  return made;
}

function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = value ?? "";
  return `"${FORMULA.test(text) ? "'" : ""}${spelledOut(text).replaceAll('"', '""')}"`;
}

function saveCsv(observations, indices) {
  const names = [...CHOICES, "item", "order", "repeat", "question", "response", "parsed", "status", "score", "certainty"];
  const hasMore = Object.keys(CONVERSATION_TEXTS).some((name) => observations.data.columns[name].values.length);
  const lines = indices.map((index) => {
    const row = observations.row(index);
    const more = hasMore ? conversationCells(row) : [];
    return [...names.map((name) => row[name]), row.flags.join(", "), ...more].map(csvCell).join(",");
  });
  const text = ["\ufeff" + [...names, "flags", ...(hasMore ? CONVERSATION_CSV : [])].join(","), ...lines, ""].join("\r\n");
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href: address, download: "items.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

function addControls({ columns, flags, flag_names }) {
  const varied = CHOICES.filter((name) => columns[name].values.length > 1);
  // A run that is named after its model needs one list, not two.
  const names = varied.filter((name) => name !== "model" || !varied.includes("run"));
  const filters = columns.certainty.values.length > 1 ? [...names, "certainty"] : names;
  for (const name of filters) {
    const options = columns[name].values.map((value, code) => element("option", { value: code }, value));
    const list = element("select", { name }, element("option", { value: "" }, "all"), options);
    byId("choices").append(element("label", {}, name, list));
  }
  const present = flags.reduce((all, own) => all | own, 0);
  const usual = ["mismatched", "flipped", "refused", "unreadable"];
  const masks = flag_names.map((name, bit) => [name, 1 << bit]);
  for (const [name, mask] of [["all", 0], ...masks]) {
    if (mask && !(present & mask) && !usual.includes(name)) continue;
    const radio = element("input", { type: "radio", name: "flag", value: mask, "data-flag": name });
    radio.checked = !mask;
    byId("flags").append(element("label", {}, radio, ` ${name} `, element("span", { class: "quiet" })));
  }
  return names;
}

async function main() {
  const [rows, prompts] = byId("data").textContent.split(".");
  const observations = new Observations(await unpack(rows), prompts);
  const { flags } = observations.data;
  const varied = addControls(observations.data);
  const failedChecks = new FailedChecks(observations.data.columns.checks);
  byId("choices").append(...failedChecks.lists());
  let shown = [];
  let first = 0;

  function draw() {
    const page = shown.slice(first, first + PAGE);
    byId("rows").replaceChildren(...page.map((index) => entry(observations, index, varied)));
    byId("count").textContent = page.length
      ? `${counted(first + 1)} to ${counted(first + page.length)} of ${counted(shown.length)} observations`
      : "No observation matches.";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE >= shown.length;
    byId("export").disabled = shown.length === 0;
  }

  function chosen() {
    const lists = [...byId("choices").querySelectorAll("select[name]")].filter((list) => list.value);
    const choices = lists.map((list) => [list.name, Number(list.value)]);
    return failedChecks.chosen(observations.matching(byId("search").value.trim().toLowerCase(), choices));
  }

  function flagged(rows, radio) {
    const mask = Number(radio.value);
    return mask ? rows.filter((row) => flags[row] & mask) : rows;
  }

  function filter() {
    const matching = chosen();
    for (const radio of byId("flags").querySelectorAll("input")) {
      const own = flagged(matching, radio);
      radio.parentNode.lastChild.textContent = `(${counted(own.length)})`;
      if (radio.checked) shown = own;
    }
    first = 0;
    draw();
  }

  function turn(step) {
    first += step;
    draw();
    byId("rows").focus({ preventScroll: true });
    byId("count").scrollIntoView({ block: "nearest" });
  }

  byId("controls").addEventListener("input", filter);
  byId("previous").addEventListener("click", () => turn(-PAGE));
  byId("next").addEventListener("click", () => turn(PAGE));
  byId("export").addEventListener("click", () => saveCsv(observations, shown));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    byId("search").focus();
  });
  connectLinks(() => flagged(chosen(), byId("flags").querySelector(":checked")), filter);
  filter();
}

main().catch((error) => {
  byId("count").textContent = `The items could not be shown (${error}). They are in observations.parquet.`;
});
