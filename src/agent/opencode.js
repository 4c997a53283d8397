// Written by `snapfork init`, which replaces any edit. `snapfork uninstall` removes it.
import { spawn } from "node:child_process";

const PROGRAM = "snapfork";

function run(payload) {
  return new Promise((resolve) => {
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

export const Snapfork = async ({ client, directory }) => {
  const sessions = new Map();
  // opencode does not wait for `event`, and a session's start must be handled before its first call.
  let queue = Promise.resolve();
  const inTurn = (work) => (queue = queue.then(work, work));

  function show(message) {
    if (process.argv.includes("run")) console.error(message);
    else client.tui.showToast({ body: { message, variant: "warning", duration: 20_000 } }).catch(() => {});
  }

  async function send(session, hook, input, output) {
    const reply = await run({ hook, input, output, directory, pid: process.pid, session: session.root });
    if (reply.message) show(reply.message);
    if (reply.context) session.context.push(reply.context);
    Object.assign(session.environment, reply.environment);
    return reply;
  }

  // A subagent has a session of its own, whose calls count as its parent's.
  async function open(id, created) {
    if (sessions.has(id)) return sessions.get(id);
    const info = created?.properties.info ?? (await client.session.get({ path: { id } }).catch(() => ({}))).data;
    const parent = info?.parentID && (await open(info.parentID));
    const session = { root: id, environment: {}, ...parent, context: [], calls: new Set() };
    sessions.set(id, session);
    if (!parent) await send(session, created ? "session.created" : "session.resumed", created ?? { sessionID: id });
    return session;
  }

  const report = (hook, input, output) => inTurn(async () => send(await open(input.sessionID), hook, input, output));
  const takeContext = (id) => sessions.get(id).context.splice(0).join("\n\n");

  return {
    event: async ({ event }) => {
      const { info, part, sessionID } = event.properties ?? {};
      if (event.type === "session.created") await inTurn(() => open(info.id, event));
      if (event.type === "session.idle") await report(event.type, { sessionID });
      // A call that throws has no `after`. Forking a session replays its old parts, too.
      if (part?.state?.status === "error" && sessions.get(part.sessionID)?.calls.delete(part.callID)) {
        await report("tool.error", { sessionID: part.sessionID, callID: part.callID });
      }
    },
    "chat.message": async (input, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      await report("chat.message", input, { parts: typed });
      const last = parts.at(-1);
      const text = last && takeContext(input.sessionID);
      if (!text) return;
      const { id, sessionID, messageID } = last;
      parts.push({ id: `${id}s`, sessionID, messageID, type: "text", text, synthetic: true });
    },
    "tool.execute.before": async (input, output) => {
      const { denial } = await report("tool.execute.before", input, output);
      if (denial) throw new Error(denial);
      sessions.get(input.sessionID).calls.add(input.callID);
    },
    "tool.execute.after": async (input, output) => {
      await report("tool.execute.after", input, { metadata: { exit: output?.metadata?.exit } });
      sessions.get(input.sessionID).calls.delete(input.callID);
      const text = typeof output?.output === "string" && takeContext(input.sessionID);
      if (text) output.output += `\n\n${text}`;
    },
    "shell.env": async ({ sessionID }, { env }) => {
      Object.assign(env, sessions.get(sessionID)?.environment);
    },
  };
};
