// A row's turns, tool calls and checks. conversations.py packs them, and row.js calls this.
"use strict";

const ROLES = { system: "System", user: "User", assistant: "Assistant", tool: "Tool result" };
const NO_PLAN = { history: [], turns: [], tools: [] };
const CONVERSATION_CSV = ["wrong_turn", "failed_checks", "reasons", "tool_calls", "expected_calls", "retrieved", "conversation", "seconds"];

const parsedOr = (text, otherwise) => (text ? JSON.parse(text) : otherwise);
const callOf = (call) => [call.function.name, call.function.arguments];
const callText = (call) => call.filter(Boolean).join(" ");
const isFailed = (result) => result.passed === false;
const isWrong = (turn) => turn.checks.some(isFailed) || (turn.score !== null && turn.score < 1) || turn.status === "failed";

// Null for a row that is a plain question and answer.
function conversationOf(row) {
  const plan = parsedOr(row.plan, NO_PLAN);
  const isPlanned = plan.history.length || plan.tools.length || plan.turns.length > 1;
  if (!(isPlanned || row.happened || row.checks)) return null;
  const happened = parsedOr(row.happened, {});
  const results = parsedOr(row.checks, []);
  const only = {
    ...row,
    user: row.question,
    steps: parsedOr(happened.steps, []),
    tool_calls: parsedOr(happened.tool_calls, []),
    retrieved: happened.retrieved ?? [],
  };
  const played = parsedOr(happened.turns, [only]);
  const scripted = Math.max(1, plan.turns.length);
  const isChallenged = played.length > scripted;
  const turns = played.map((turn, index) => {
    const number = Math.min(index + 1, scripted);
    // After a challenge, the answer that counts is the second.
    const counts = !(isChallenged && index === played.length - 2);
    const own = plan.turns[number - 1] ?? { checks: [], expected: null };
    const wanted = [...own.checks];
    const checks = results
      .filter((result) => counts && result.turn === number)
      .map((result) => {
        const at = wanted.findIndex((check) => check.name === result.name);
        return { ...result, wants: at < 0 ? "" : wanted.splice(at, 1)[0].wants };
      });
    const isPlain = !isChallenged && scripted === 1;
    const title = index >= scripted ? "After the challenge" : isPlain ? "The turn" : `Turn ${number} of ${scripted}`;
    return { ...turn, number, title, counts, checks, expected: own.expected };
  });
  const unasked = plan.turns.slice(played.length).map((turn) => turn.question);
  return { ...plan, turns, unasked, wrong: turns.find((turn) => turn.counts && isWrong(turn)) };
}

const spoken = (title, ...parts) => [element("h5", {}, title), ...parts];
const textBlock = (text) => element("pre", { dir: "auto" }, text);
const folded = (title, ...parts) => element("details", {}, element("summary", {}, title), parts.flat());
const callBlock = ([name, given]) => element("pre", {}, name && element("strong", {}, name + " "), given);

function messageView(message) {
  const calls = (message.tool_calls ?? []).map(callOf);
  return [
    ...(message.content ? spoken(ROLES[message.role], textBlock(message.content)) : []),
    ...(calls.length ? spoken("Assistant calls", ...calls.map(callBlock)) : []),
  ];
}

function checksView(checks) {
  const rank = (result) => (isFailed(result) ? 0 : result.passed === null ? 1 : 2);
  const lines = [...checks].sort((a, b) => rank(a) - rank(b)).map((result) => {
    const [level, word] = [["fail", "failed"], ["undetermined", "not known"], ["pass", "passed"]][rank(result)];
    const scores = Object.entries(result.scores).map(([name, value]) => `${name} ${value}`);
    const asked = [result.type !== result.name && result.type, shortened(result.wants, 300)];
    const about = [asked.filter(Boolean).join(": "), result.cause, ...scores].filter(Boolean).join(" \u00b7 ");
    return element(
      "li",
      {},
      element("span", { class: `level ${level}` }, word),
      element("div", {}, element("strong", {}, result.name), " ", element("span", { class: "quiet" }, about), result.reason && element("p", { dir: "auto" }, result.reason)),
    );
  });
  return element("ul", { class: "results" }, lines);
}

function callsView(turn) {
  const side = (title, calls) =>
    element("div", {}, spoken(title, ...(calls.length ? calls.map(callBlock) : [element("pre", { class: "quiet" }, "no call")])));
  const made = side("Calls made", turn.tool_calls.map(callOf));
  return element("div", { class: "calls" }, made, turn.expected && side("Calls expected", turn.expected));
}

function turnView(turn, isMarked) {
  const stepped = turn.steps.flatMap((step) => step.tool_calls ?? []).length;
  const hasCalls = turn.expected || turn.tool_calls.length > stepped;
  const hasText = turn.response || (turn.response === "" && !turn.tool_calls.length);
  const notes = [
    turn.answers.length > 0 && `Expected: ${turn.answers.join(" | ")}. Read: ${turn.parsed === null ? "no answer" : shortened(turn.parsed, 200)}.`,
    !turn.counts && "The answer after the challenge is the one that counts.",
    turn.status === "cut_off" && `Cut off at the limit of ${turn.rule === "step-limit" ? "steps" : "tokens"}.`,
    turn.error && `No reply: ${turn.error}.`,
  ].filter(Boolean);
  const verdict = isMarked ? (turn.status === "failed" ? "got no reply" : "went wrong") : "";
  return element(
    "section",
    { class: isMarked ? "turn wrong" : "turn" },
    element("h4", {}, turn.title, " ", verdict && element("span", { class: "level fail" }, verdict)),
    turn.checks.length > 0 && checksView(turn.checks),
    spoken("User", textBlock(turn.user)),
    turn.steps.flatMap(messageView),
    turn.reasoning !== null && thought(turn.reasoning),
    hasText && spoken("Assistant", readable(turn.response, response(turn))),
    hasCalls && callsView(turn),
    turn.retrieved.length > 0 && spoken("Retrieved", ...turn.retrieved.map(textBlock)),
    notes.length > 0 && element("p", {}, notes.join(" ")),
  );
}

// The first turn that went wrong comes first, and its place in the conversation points to it.
function conversationView({ history, turns, unasked, tools, wrong }, prompt) {
  const earlier = history.length > 0 && element("section", { class: "turn" }, element("h4", {}, "Earlier turns"), history.flatMap(messageView));
  const isMoved = wrong && (earlier || wrong !== turns[0]);
  const inOrder = turns.map((turn) =>
    isMoved && turn === wrong
      ? element("p", { class: "turn wrong" }, `${turn.title} is shown above.`)
      : turnView(turn, turn.counts && isWrong(turn)),
  );
  const offered = tools.flatMap(([name, description, parameters]) => spoken(name, textBlock(`${description}\n${parameters}`.trim())));
  return [
    isMoved && turnView(wrong, true),
    isMoved && element("h4", {}, "The conversation in order"),
    earlier,
    ...inOrder,
    unasked.length > 0 && element("section", { class: "turn" }, element("h4", {}, "Never asked"), unasked.flatMap((text) => spoken("User", textBlock(text)))),
    tools.length > 0 && folded(`Tools offered (${tools.length})`, offered),
    folded("The first prompt", prompt),
  ].filter(Boolean);
}

// For a row's summary, so that a list of failures can be read without opening them.
function faultLine(conversation) {
  const turn = conversation?.wrong;
  if (!turn) return null;
  const result = turn.checks.find(isFailed) ?? turn.checks.find((check) => check.passed === null);
  const where = conversation.turns.length > 1 ? turn.title : "";
  const text = [where, result?.name, result?.reason ?? turn.error].filter(Boolean).join(": ");
  return text && element("span", { class: "fault" }, shortened(text, 200));
}

function latencyText(row) {
  const seconds = row.seconds.split(",").map((text) => (Number(text) ? `${Number(text)} s` : "under 1 ms"));
  return seconds.length > 1 ? `Latency of each request: ${seconds.join(", ")}.` : `Latency: ${seconds[0]}.`;
}

// By column, the texts in a value that the search looks at.
const CONVERSATION_TEXTS = {
  checks: (value) => JSON.parse(value).flatMap((result) => (result.passed ? [] : [result.name, result.reason, result.cause])),
  plan(value) {
    const { history, turns } = JSON.parse(value);
    return [...history.flatMap(messageTexts), ...turns.flatMap((turn) => [turn.question, ...(turn.expected ?? []).map(callText)])];
  },
  happened(value) {
    const { turns, steps, tool_calls, retrieved } = JSON.parse(value);
    const only = { steps: parsedOr(steps, []), tool_calls: parsedOr(tool_calls, []), retrieved: retrieved ?? [] };
    return parsedOr(turns, [only]).flatMap((turn) => [turn.user, turn.response, turn.reasoning, ...messageTexts(turn), ...turn.steps.flatMap(messageTexts), ...turn.retrieved]);
  },
};

function messageTexts(message) {
  return [message.content, ...(message.tool_calls ?? []).map(callOf).map(callText)];
}

function transcript({ history, turns }) {
  const lines = (message) => [
    ...(message.content ? [`${ROLES[message.role]}: ${message.content}`] : []),
    ...(message.tool_calls ?? []).map((call) => `Assistant calls: ${callText(callOf(call))}`),
  ];
  const messages = turns.flatMap((turn) => [{ role: "user", content: turn.user }, ...turn.steps, { role: "assistant", content: turn.response }]);
  return [...history, ...messages].flatMap(lines).join("\n");
}

// The cells under CONVERSATION_CSV.
function conversationCells(row) {
  const conversation = conversationOf(row);
  const turns = conversation?.turns ?? [];
  const each = (texts) => turns.flatMap((turn) => texts(turn).map((text) => (turns.length > 1 ? `turn ${turn.number}: ${text}` : text))).join("\n");
  return [
    conversation?.wrong?.number,
    each((turn) => turn.checks.filter(isFailed).map((result) => result.name)),
    each((turn) => turn.checks.filter((result) => !result.passed).map((result) => `${result.name}: ${result.reason}`)),
    each((turn) => turn.tool_calls.map(callOf).map(callText)),
    each((turn) => (turn.expected ?? []).map(callText)),
    each((turn) => turn.retrieved),
    conversation && transcript(conversation),
    row.seconds,
  ];
}
