// One item under every variant, model and sample, with what differs between its prompts.
"use strict";

// Unchanged words that are kept on each side of a change.
const CONTEXT = 8;
const MOST_COMPARED = 4e6;

// Runs of [kind, words], where the kind is "same", "del" or "ins", by the longest common subsequence.
function changes(before, after) {
  const [old, now] = [before, after].map((text) => text.match(/\s|[\p{L}\p{M}\p{N}]{1,24}|[^]/gu) ?? []);
  let [start, end] = [0, 0];
  const shorter = Math.min(old.length, now.length);
  while (start < shorter && old[start] === now[start]) start++;
  while (end < shorter - start && old.at(-1 - end) === now.at(-1 - end)) end++;
  const [a, b] = [old, now].map((words) => words.slice(start, words.length - end));
  const runs = [["same", old.slice(0, start)]];
  const add = (kind, word) => (runs.at(-1)[0] === kind ? runs.at(-1)[1].push(word) : runs.push([kind, [word]]));
  if (a.length * b.length > MOST_COMPARED) return [...runs, ["del", a], ["ins", b], ["same", old.slice(old.length - end)]];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (i < a.length && a[i] === b[j]) add("same", a[i++], j++);
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) add("del", a[i++]);
    else add("ins", b[j++]);
  }
  return [...runs, ["same", old.slice(old.length - end)]];
}

function changesView(before, after) {
  const runs = changes(before, after);
  const parts = runs.flatMap(([kind, words], place) => {
    if (kind !== "same") return [element(kind, {}, visible(words.join("")))];
    const [head, tail] = [place > 0 ? CONTEXT : 0, place < runs.length - 1 ? CONTEXT : 0];
    if (words.length <= 2 * (head + tail)) return [words.join("")];
    return [words.slice(0, head).join(""), element("span", { class: "quiet" }, " \u2026 "), words.slice(words.length - tail).join("")];
  });
  return element("pre", { dir: "auto", class: "changes" }, parts);
}

function answerView(row) {
  const conversation = conversationOf(row);
  const [level, grade] = { 0: ["fail", "wrong"], 1: ["pass", "right"] }[row.score] ?? ["undetermined", row.score?.toFixed(2) ?? ""];
  const notes = [row.repeat > 0 && `sample ${row.repeat + 1}`, row.status !== "answered" && row.status.replace("_", " "), row.certainty];
  const isSaid = row.response !== null && row.response.trim() !== row.parsed;
  return element(
    "div",
    { class: "answer" },
    element("p", {}, element("span", { class: `level ${level}` }, grade), " ", isolated(shortened(answerText(row) ?? "", 200)), " ", element("span", { class: "quiet" }, notes.filter(Boolean).join(", "))),
    conversation ? conversationView(conversation, []) : [row.reasoning !== null && thought(row.reasoning), isSaid && readable(row.response, response(row))],
  );
}

async function itemView(index) {
  const { units } = observations.data;
  const rows = Array.from(units.keys()).filter((own) => units[own] === units[index]).map((own) => observations.row(own));
  rows.sort((a, b) => (b.variant === "baseline") - (a.variant === "baseline"));
  const blocks = await Promise.all(rows.map((row) => observations.prompt(row.index, row)));
  rows.forEach((row, place) => (row.prompt = blocks[place].map(([, text]) => text).join("\n")));
  const varies = (name) => rows.some((row) => row[name] !== rows[0][name]);
  const across = [varies("run") && "run", rows.some((row) => row.run === rows[0].run && row.model !== rows[0].model) && "model", "readout"];
  const columnOf = (row) => across.filter(Boolean).map((name) => row[name]).join(", ");
  const lineOf = (row) => row.variant + (row.order > 0 && !row.variant.startsWith("order") ? `, order ${row.order}` : "");
  const columns = [...new Set(rows.map(columnOf))];
  const lines = [...new Set(rows.map(lineOf))].map((line) => {
    const own = rows.filter((row) => lineOf(row) === line);
    const cells = columns.map((column) => element("td", {}, own.filter((row) => columnOf(row) === column).map(answerView)));
    const differences = new Map();
    for (const row of own) {
      const usual = rows.find((other) => other.readout === row.readout).prompt;
      if (row.prompt !== usual && !differences.has(row.prompt)) differences.set(row.prompt, [columnOf(row), changesView(usual, row.prompt)]);
    }
    const shown = [...differences.values()].map(([column, made]) => [differences.size > 1 && element("p", { class: "quiet" }, column), made]);
    return element(
      "tbody",
      {},
      element("tr", {}, element("th", { colspan: columns.length, scope: "rowgroup" }, element("strong", {}, line), shown.flat())),
      element("tr", {}, cells),
    );
  });
  const [first] = rows;
  const head = element("thead", {}, element("tr", {}, columns.map((text) => element("th", { scope: "col" }, text))));
  const table = element("table", { class: "sides", style: `min-width: ${9 * columns.length}rem` }, head, lines);
  return [
    element("p", {}, element("a", { href: addressOf({ ...view, item: undefined }) }, "Back to the list")),
    element("h3", {}, `${first.task}, item ${first.item}`),
    textBlock([first.question, ...first.shown.map((option) => optionText(first, option))].join("\n")),
    keyText(first) && element("p", {}, "Right answer: ", isolated(keyText(first))),
    first.prompt && folded("The first prompt in full", block(visible(first.prompt))),
    element("p", { class: "quiet" }, "Where a prompt differs from the first, its changes are ", element("del", {}, "removed"), " and ", element("ins", {}, "added"), "."),
    element("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Answers" }, table),
  ].filter(Boolean);
}
