// The listed rows as CSV, in which no cell can be taken for a formula.
"use strict";

const FORMULA = /^(?:\s*[=+@-](?!\d+(?:\.\d+)?\s*$)|\s*[=@]|\t)/;

function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = value ?? "";
  return `"${FORMULA.test(text) ? "'" : ""}${spelledOut(text).replaceAll('"', '""')}"`;
}

function saveCsv(indices) {
  const { columns } = observations.data;
  const first = ["item", "question", "options", "key", "response", "answer", "score", "status", "certainty"];
  const names = [...first, ...CHOICES, "order", "repeat", "parsed", "reasoning", "flags"];
  const facts = Object.keys(parsedOr(columns.facts.values[0], {}));
  const hasMore = Object.keys(CONVERSATION_TEXTS).some((name) => columns[name].values.length);
  const lines = indices.map((index) => {
    const row = observations.row(index);
    const options = row.shown.map((option) => optionText(row, option)).join("\n");
    const cells = { ...row, options, key: keyText(row), answer: answerText(row), flags: row.flags.join(", ") };
    const more = hasMore ? conversationCells(row) : [];
    return [...names.map((name) => cells[name]), ...facts.map((name) => row.facts[name]), ...more].map(csvCell).join(",");
  });
  const headings = [...names, ...facts, ...(hasMore ? CONVERSATION_CSV : [])];
  const text = ["\ufeff" + headings.join(","), ...lines, ""].join("\r\n");
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href: address, download: "items.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}
