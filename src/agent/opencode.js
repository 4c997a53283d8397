// Written by `snapfork init`, which replaces any edit. `snapfork uninstall` removes it.
import { spawn } from "node:child_process";

const PROGRAM = "snapfork";

/**
 * @typedef {Record<string, string>} Environment
 * @typedef {{context?: string, denial?: string, message?: string, environment?: Environment}} Reply
 * @typedef {{root: string, environment: Environment, context: string[], calls: Set<string>}} Session
 *
 * The parts of opencode's own types that are used here.
 * @typedef {{id: string, parentID?: string}} Info
 * @typedef {{sessionID: string, callID: string}} Call
 * @typedef {{id: string, sessionID: string, messageID: string, type: string, text?: string, synthetic?: boolean}} Part
 * @typedef {{type: "session.created", properties: {info: Info}}} Created
 * @typedef {{type: "session.idle", properties: {sessionID: string}}} Idle
 * @typedef {{type: "message.part.updated", properties: {part: Call & {state?: {status: string}}}}} Updated
 * @typedef {{get(request: object): Promise<{data?: Info}>}} Sessions
 * @typedef {{session: Sessions, tui: {showToast(request: object): Promise<unknown>}}} Client
 */

/** @type {(payload: object) => Promise<Reply>} */
function run(payload) {
  return new Promise((resolve) => {
    /** @param {string} why */
    const fail = (why) => resolve({ message: `snapfork: this step is not protected: ${why}` });
    const child = spawn(PROGRAM, ["hook", "opencode"], { cwd: "/", stdio: ["pipe", "pipe", "ignore"], timeout: 600_000 });
    let reply = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (reply += text));
    child.on("error", (error) => fail(error.message));
    child.on("close", (code, signal) => {
      try {
        resolve(JSON.parse(reply));
      } catch {
        fail(`${PROGRAM} ended with ${signal ?? code}`);
      }
    });
    child.stdin.on("error", () => {}).end(JSON.stringify(payload));
  });
}

/** @param {{client: Client, directory: string}} context */
export const Snapfork = async ({ client, directory }) => {
  /** @type {Map<string, Session>} */
  const sessions = new Map();
  // opencode does not wait for `event`, and a session's start must be handled before its first call.
  /** @type {Promise<unknown>} */
  let queue = Promise.resolve();
  /** @type {<T>(work: () => Promise<T>) => Promise<T>} */
  const inTurn = (work) => (queue = queue.then(work, work));

  /** @param {string} message */
  function show(message) {
    if (process.argv.includes("run")) console.error(message);
    else client.tui.showToast({ body: { message, variant: "warning", duration: 20_000 } }).catch(() => {});
  }

  /** @type {(session: Session, hook: string, input: object, output?: object) => Promise<Reply>} */
  async function send(session, hook, input, output) {
    const reply = await run({ hook, input, output, directory, pid: process.pid, session: session.root });
    if (reply.message) show(reply.message);
    if (reply.context) session.context.push(reply.context);
    Object.assign(session.environment, reply.environment);
    return reply;
  }

  /**
   * A subagent has a session of its own, whose calls count as its parent's.
   * @type {(id: string, created?: Created) => Promise<Session>}
   */
  async function open(id, created) {
    const known = sessions.get(id);
    if (known) return known;
    const info = created?.properties.info ?? (await client.session.get({ path: { id } }).catch(() => null))?.data;
    const parent = info?.parentID ? await open(info.parentID) : undefined;
    /** @type {Session} */
    const session = { root: id, environment: {}, ...parent, context: [], calls: new Set() };
    sessions.set(id, session);
    if (!parent) await send(session, created ? "session.created" : "session.resumed", created ?? { sessionID: id });
    return session;
  }

  /** @type {(hook: string, input: {sessionID: string, callID?: string}, output?: object) => Promise<Reply>} */
  const report = (hook, input, output) => inTurn(async () => send(await open(input.sessionID), hook, input, output));
  /** @param {string} id */
  const takeContext = (id) => sessions.get(id)?.context.splice(0).join("\n\n");

  return {
    /** @type {(input: {event: Created | Idle | Updated}) => Promise<void>} */
    event: async ({ event }) => {
      if (event.type === "session.created") await inTurn(() => open(event.properties.info.id, event));
      if (event.type === "session.idle") await report(event.type, event.properties);
      if (event.type === "message.part.updated") {
        const { sessionID, callID, state } = event.properties.part;
        // A call that throws has no `after`. Forking a session replays its old parts, too.
        if (state?.status === "error" && sessions.get(sessionID)?.calls.delete(callID)) {
          await report("tool.error", { sessionID, callID });
        }
      }
    },
    /** @type {(input: {sessionID: string}, output: {parts: Part[]}) => Promise<void>} */
    "chat.message": async (input, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      await report("chat.message", input, { parts: typed });
      const last = parts.at(-1);
      const text = last && takeContext(input.sessionID);
      if (!text) return;
      const { id, sessionID, messageID } = last;
      parts.push({ id: `${id}s`, sessionID, messageID, type: "text", text, synthetic: true });
    },
    /** @type {(input: Call, output: object) => Promise<void>} */
    "tool.execute.before": async (input, output) => {
      const { denial } = await report("tool.execute.before", input, output);
      if (denial) throw new Error(denial);
      sessions.get(input.sessionID)?.calls.add(input.callID);
    },
    /** @type {(input: Call, output?: {output?: string, metadata?: {exit?: number}}) => Promise<void>} */
    "tool.execute.after": async (input, output) => {
      await report("tool.execute.after", input, { metadata: { exit: output?.metadata?.exit } });
      sessions.get(input.sessionID)?.calls.delete(input.callID);
      if (typeof output?.output !== "string") return;
      const text = takeContext(input.sessionID);
      if (text) output.output += `\n\n${text}`;
    },
    /** @type {(input: {sessionID?: string}, output: {env: Environment}) => Promise<void>} */
    "shell.env": async ({ sessionID = "" }, { env }) => {
      Object.assign(env, sessions.get(sessionID)?.environment);
    },
  };
};
