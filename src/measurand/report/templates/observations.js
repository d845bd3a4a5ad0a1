// The observations, as items.py packs them, and the search through them.
"use strict";

const CHOICES = ["run", "model", "task", "readout", "factor", "variant"];
const SEARCHED = ["question", "response", "reasoning", "parsed", "item", "run", "model", "task", "variant"];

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
  return { ...prompts, starts, formatted: new Map(prompts.formatted) };
}

class Observations {
  constructor(data, packedPrompts) {
    this.data = data;
    this.packedPrompts = packedPrompts;
  }

  row(index) {
    const row = { index, unit: this.data.units[index] };
    for (const [name, { values, codes }] of Object.entries(this.data.columns)) {
      row[name] = values[codes[index]] ?? null;
    }
    for (const group of ["item_parts", "layout", "reading", "logprobs"]) {
      Object.assign(row, JSON.parse(row[group]));
    }
    row.facts = parsedOr(row.facts, {});
    row.flags = this.data.flag_names.filter((_, bit) => this.data.flags[index] & (1 << bit));
    return row;
  }

  // What is needed only once a row is opened.
  async details() {
    this.prompts ??= unpackPrompts(this.packedPrompts);
    return (this.unpacked = await this.prompts);
  }

  // The prompt as titled blocks: one if its exact text is known, and otherwise one for each turn.
  async prompt(index, { run, model }) {
    const { codes, pieces, starts, layouts } = await this.details();
    const own = pieces.codes.slice(starts[codes[index]], starts[codes[index] + 1]);
    const text = own.map((code) => pieces.values[code]).join("");
    if (!text) return [];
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

  // A test for rows, and the pattern to mark. An id finds its item alone, unless it is in quotes.
  search(query) {
    if (query !== this.query) [this.query, this.found] = [query, this.find(query)];
    return this.found;
  }

  find(query) {
    if (!query) return { holds: () => true, pattern: null };
    const { columns, units } = this.data;
    const isId = columns.item.values.map((id) => id === query || id.endsWith(`/${query}`));
    if (isId.includes(true)) return { holds: (row) => isId[columns.item.codes[row]], pattern: null, isId: true };
    const pattern = patternOf(query.replace(/^"(.+)"$/, "$1"));
    const hits = Object.entries(TEXTS_OF).map(([name, textsOf]) => {
      const found = columns[name].values.map((value) => textsOf(value).some((text) => text && pattern.test(text)));
      return [columns[name].codes, found];
    });
    // A question also finds its misspelt and reworded variants.
    const [codes, found] = hits[0];
    const asked = new Set(units.filter((_, row) => found[codes[row]]));
    return { holds: (row) => asked.has(units[row]) || hits.some(([codes, found]) => found[codes[row]]), pattern };
  }

  // For each distinct item, its groups as NAME=VALUE.
  groups() {
    const pairsOf = (parts) => Object.entries(JSON.parse(JSON.parse(parts).groups ?? "{}"));
    return (this.groupsOf ??= this.data.columns.item_parts.values.map((parts) => pairsOf(parts).map((pair) => pair.join("="))));
  }

  // The rows that fit all of a view's filters but its flag.
  matching(view) {
    const { columns, flags } = this.data;
    const tests = [this.search(view.q ?? "").holds];
    for (const name of [...CHOICES, "certainty"].filter((own) => own in view)) {
      const { values, codes } = columns[name];
      const code = values.indexOf(view[name]);
      tests.unshift((row) => code >= 0 && codes[row] === code);
    }
    if (view.group) {
      const fits = this.groups().map((groups) => groups.includes(view.group));
      tests.push((row) => fits[columns.item_parts.codes[row]]);
    }
    if (view.check || view.cause) {
      const fits = (result) => (!view.check || result.name === view.check) && (!view.cause || result.cause === view.cause);
      const found = this.failedChecks().map((results) => results.some(fits));
      tests.push((row) => found[columns.checks.codes[row]]);
    }
    return tests.reduce((rows, test) => rows.filter(test), Array.from(flags.keys()));
  }

  failedChecks() {
    return (this.failed ??= this.data.columns.checks.values.map((value) => JSON.parse(value).filter(isFailed)));
  }

  flagged(rows, flag) {
    const bit = this.data.flag_names.indexOf(flag);
    return bit < 0 ? rows : rows.filter((row) => this.data.flags[row] & (1 << bit));
  }

  countItems(rows) {
    return new Set(rows.map((row) => this.data.units[row])).size;
  }

  // The words around a hit that a row's summary does not show.
  excerpt(index, pattern) {
    for (const [name, textsOf] of Object.entries(TEXTS_OF)) {
      const { values, codes } = this.data.columns[name];
      const text = codes[index] >= 0 && textsOf(values[codes[index]]).find((own) => own && pattern.test(own));
      const at = text ? text.search(pattern) : -1;
      if (at >= 0 && name === "question" && at < 120) return null;
      if (at >= 0) return (at > 40 ? "\u2026" : "") + shortened(text.slice(Math.max(0, at - 40), at + 400), 160);
    }
    return null;
  }
}

// By column, the texts in a value that the search looks at. The question is first.
const TEXTS_OF = {
  ...Object.fromEntries(SEARCHED.map((name) => [name, (text) => [text]])),
  item_parts(value) {
    const { options, answers, groups } = JSON.parse(value);
    return [...options, ...answers, ...Object.values(JSON.parse(groups ?? "{}"))];
  },
  facts: (value) => Object.values(JSON.parse(value)).map(String),
  error: (text) => [text],
  ...CONVERSATION_TEXTS,
};
