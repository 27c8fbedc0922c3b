// Runs cells of JavaScript inside the jail. The inspector evaluates them as a browser's console
// does, so a cell may await at its top level and declare a name again.
(() => {
  "use strict";
  const fs = require("fs");
  const inspector = require("inspector");
  const net = require("net");
  const readline = require("readline");
  const util = require("util");
  const vm = require("vm");

  const CELLS = 60;
  const FRAMES = 61;
  const HANDOVER = Symbol.for("jail.handover");
  const session = new inspector.Session();
  // Ends the cell that is running.
  let finish = null;

  function send(kind, fields = {}) {
    const values = Object.values(fields).map((value) => Buffer.from(String(value)));
    const lengths = Object.keys(fields).map((name, at) => ` ${name}=${values[at].length}`);
    const data = Buffer.concat([Buffer.from(`${kind}${lengths.join("")}\n`), ...values]);
    for (let written = 0; written < data.length; ) written += fs.writeSync(FRAMES, data, written);
  }

  // Turns the inspector's handle into the value itself.
  function valueOf({ objectId, unserializableValue, value }) {
    let found;
    globalThis[HANDOVER] = (given) => void (found = given);
    session.post("Runtime.evaluate", { expression: "this", objectGroup: "cell" }, (_, global) =>
      session.post("Runtime.callFunctionOn", {
        objectId: global.result.objectId,
        functionDeclaration: `function (value) { this[Symbol.for("jail.handover")](value) }`,
        arguments: [{ objectId, unserializableValue, value }],
      }),
    );
    return found;
  }

  function describe(error) {
    if (!util.types.isNativeError(error)) {
      const value = util.inspect(error);
      return { name: "Error", value, traceback: `Uncaught ${value}\n` };
    }
    const lines = String(error.stack).split("\n");
    const ours = lines.findIndex((line) => /^\s+at .*(node:inspector|\[stdin\])/.test(line));
    const traceback = `${(ours < 0 ? lines : lines.slice(0, ours)).join("\n")}\n`;
    return { name: error.name, value: error.message, traceback };
  }

  function interrupt() {
    finish?.("error", { name: "Interrupted", value: "", traceback: "" });
  }

  function run([number, code, envs]) {
    const before = Object.keys(envs).map((name) => [name, process.env[name]]);
    Object.assign(process.env, envs);
    const end = (kind, fields) => {
      finish = null;
      for (const [name, value] of before) {
        if (value === undefined) delete process.env[name];
        else process.env[name] = value;
      }
      session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
      if (kind) send(kind, fields);
      send("done", { cell: number });
    };
    const settle = async (failure, reply) => {
      if (finish !== end) return;
      let outcome = [];
      try {
        if (failure) throw failure;
        if (reply.exceptionDetails) throw valueOf(reply.exceptionDetails.exception);
        const value = await valueOf(reply.result);
        if (value !== undefined) outcome = ["main", { text: util.inspect(value) }];
      } catch (error) {
        outcome = ["error", describe(error)];
      }
      if (finish === end) end(...outcome);
    };
    const request = {
      expression: `${code}\n//# sourceURL=cell-${number}`,
      replMode: true,
      awaitPromise: true,
      objectGroup: "cell",
    };
    finish = end;
    globalThis[HANDOVER] = () =>
      session.post("Runtime.evaluate", request, (...reply) => setImmediate(settle, ...reply));
    try {
      // Only this stops a loop that never yields.
      vm.runInThisContext(`this[Symbol.for("jail.handover")]()`, { breakOnSigint: true });
    } catch {
      interrupt();
    }
  }

  // So that a cell's output is in the pipe before its end is announced.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  process.on("SIGINT", interrupt);
  process.on("uncaughtException", (error) => console.error(error));
  session.connect();
  readline
    .createInterface({ input: new net.Socket({ fd: CELLS, writable: false }) })
    .on("line", (line) => run(JSON.parse(line)))
    .on("close", () => process.exit());
  send("ready");
})();
