// A page for each protocol: its real client, set up by the lines in docs/how-to/frontends.md. Python sends one expression a line.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import * as ai from "ai";
import { AgentqAgent } from "./ag-ui.mjs";
import { connect } from "./ai-sdk.mjs";
import { steer } from "./steer.mjs";

const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

// Each response can be cut, as a proxy or a restarted server would.
const cutters = new Set();
const realFetch = fetch;
globalThis.fetch = async (...request) => {
  const response = await realFetch(...request);
  if (!response.headers.get("content-type")?.startsWith("text/event-stream")) return response;
  const cuttable = new TransformStream({ start: (stream) => void cutters.add(() => stream.terminate()) });
  return new Response(response.body.pipeThrough(cuttable), response);
};
const cut = () => cutters.forEach((cutter) => cutters.delete(cutter) && cutter());

const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

class AiSdkPage {
  constructor(api, id, key) {
    Object.assign(this, connect(api, id, key));
  }
  send(text, files = []) {
    return this.chat.sendMessage({ text, files: files.map((file) => ({ type: "file", ...file })) });
  }
  async decide(...decisions) {
    for (const [place, part] of this.waiting().entries()) {
      const decision = decisions[place];
      if (part.approval) await this.chat.addToolApprovalResponse({ id: part.approval.id, ...decision });
      else await this.answer(part, decision.value);
    }
  }
  waiting() {
    const waits = (part) =>
      part.state === "approval-requested" || (part.type === "tool-agentq_question" && part.state === "input-available");
    return this.chat.lastMessage?.parts.filter(waits) ?? [];
  }
  get error() {
    return this.chat.error?.message;
  }
  get isBusy() {
    return ["submitted", "streaming"].includes(this.chat.status);
  }
  forge(text) {
    this.chat.messages = [{ id: "forged", role: "user", parts: [{ type: "text", text }] }];
  }
  lines() {
    const said = (parts) => `user: ${parts.map((part) => part.text ?? part.url).join(" ")}`;
    const line = (part) => {
      if (part.type === "text" || part.type === "reasoning") return [`${part.type}: ${part.text}`];
      if (part.type === "steering-message") return [said(part.parts)];
      if (part.type === "data-handoff") return [`handoff: ${part.data.agent} to ${part.data.to}`];
      if (!part.type.startsWith("tool-") || /agentq_|plan/.test(part.type)) return [];
      const result = { "output-error": `! ${part.errorText}`, "output-denied": "! denied" }[part.state];
      const output = part.output == null ? "" : `= ${text(part.output)}`;
      return [`call: ${part.type.slice(5)} ${text(part.input)} ${result ?? output}`.trim()];
    };
    return this.chat.messages.flatMap(({ role, parts }) => (role === "user" ? [said(parts)] : parts.flatMap(line)));
  }
}

class AgUiPage {
  events = [];
  constructor(url, threadId, key) {
    this.agent = new AgentqAgent({ url, threadId, headers: { Authorization: `Bearer ${key}` } });
    this.agent.subscribe({
      onEvent: ({ event }) => void this.events.push(event),
      onRunErrorEvent: ({ event }) => void (this.error = event.message),
    });
  }
  noting(running) {
    this.error = undefined;
    return running.catch((error) => void (this.error = error.message));
  }
  send(text, files = []) {
    const part = ({ mediaType, url }) => ({
      type: mediaType.startsWith("image/") ? "image" : "document",
      source: { type: "data", mimeType: mediaType, value: url.split(",")[1] },
    });
    const content = files.length ? [...files.map(part), { type: "text", text }] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.noting(this.agent.runAgent());
  }
  decide(...decisions) {
    const resume = this.waiting().map(({ id }, place) => ({
      interruptId: id,
      status: "resolved",
      payload: decisions[place].value ?? decisions[place],
    }));
    return this.noting(this.agent.runAgent({ resume }));
  }
  load = () => this.noting(this.agent.connectAgent());
  loadEarlier = () => this.agent.loadEarlier();
  stop = () => this.agent.abortRun();
  waiting = () => this.agent.pendingInterrupts;
  get isBusy() {
    return this.agent.isRunning;
  }
  forge(content) {
    this.agent.setMessages([{ id: "forged", role: "user", content }]);
  }
  lines() {
    const { messages } = this.agent;
    const shown = (part) => part.text ?? `data:${part.source.mimeType};base64,${part.source.value}`;
    const call = ({ id, function: { name, arguments: given } }) => {
      const result = messages.find((message) => message.toolCallId === id);
      const output = result ? `${result.metadata?.isError ? "!" : "="} ${result.content}` : "";
      return `call: ${name} ${given} ${output.replace(/! .*denied it.*/, "! denied")}`.trim();
    };
    return messages.flatMap(({ role, content, toolCalls = [], subagentRunId }) => {
      if (role === "user") return [`user: ${typeof content === "string" ? content : content.map(shown).join(" ")}`];
      if (role === "activity") return [`handoff: ${content.agent} to ${content.to}`];
      if (role === "tool") return [];
      const kind = subagentRunId ? "child" : { assistant: "text", reasoning: "reasoning" }[role];
      return [...(content === undefined ? [] : [`${kind}: ${content}`]), ...toolCalls.map(call)];
    });
  }
}

const pages = [];
const open = (protocol, ...where) => pages.push(new (protocol.startsWith("ai-sdk") ? AiSdkPage : AgUiPage)(...where)) - 1;
const names = { pages, open, cut, steer, warnings, ai, Chat, HttpAgent };

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const evaluate = new Function(...Object.keys(names), `return (async () => (${JSON.parse(line)}))()`);
    console.log(JSON.stringify({ value: (await evaluate(...Object.values(names))) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.stack }));
  }
}
process.exit();
