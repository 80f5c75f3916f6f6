// Lets a pod go once its app says that it has drained.

/** @import * as Removal from "offramp:policy/removal@0.3.0" */
/** @import * as Settings from "offramp:policy/settings@0.3.0" */
/** @import { Response } from "offramp:policy/http@0.3.0" */
/** @import { Error as IoError } from "offramp:policy/io@0.3.0" */
/** @import { Context, Departure, Verdict } from "offramp:policy/types@0.3.0" */

import { panicked } from "offramp:policy/call@0.3.0";
import { send } from "offramp:policy/http@0.3.0";
import { ports } from "offramp:policy/pods@0.3.0";

/** @type {typeof Settings} */
export const settings = {
  validate(json) {
    parseSettings(json);
  },
};

/** @type {typeof Removal} */
export const removal = {
  prepare(context, departure, state) {
    try {
      return { verdict: drain(context, departure), state };
    } catch (error) {
      return { verdict: failed(error), state };
    }
  },

  finish(context, departure, outcome, state) {
    try {
      return { conclusion: outcome.tag === "called-off" ? undo(context, departure) : { tag: "done" }, state };
    } catch (error) {
      return { conclusion: failed(error), state };
    }
  },
};

/**
 * @param {Context} context
 * @param {Departure} departure
 * @returns {Verdict}
 */
function drain(context, departure) {
  if (isUnused(departure)) return { tag: "go", val: "it has not started, and holds no data" };
  if (isBeyondDraining(departure)) return { tag: "go", val: "its app cannot stay up, so it goes undrained" };
  const started = call(context, departure, "POST", "/drain");
  if (!succeeded(started)) return wait("the drain has not started", started);
  const drained = call(context, departure, "GET", "/drained");
  return drained.status === 200 ? { tag: "go", val: "it has drained" } : wait("draining", drained);
}

/**
 * @param {Context} context
 * @param {Departure} departure
 * @returns {Removal.Conclusion}
 */
function undo(context, departure) {
  if (isUnused(departure)) return { tag: "done" };
  const stopped = call(context, departure, "DELETE", "/drain");
  return succeeded(stopped) ? { tag: "done" } : wait("the drain has not stopped", stopped);
}

/**
 * `neverRan` is false in a set with no volume claims, so there the pod's own status must tell.
 * @param {Departure} departure
 */
function isUnused({ neverRan, pod }) {
  // A pod is Pending again after its node reboots, and may have work in an emptyDir.
  const waiting = pod.containers.every((it) => it.init || (it.state.tag === "waiting" && !it.lastTermination));
  return neverRan || (pod.claims.length === 0 && pod.phase === "pending" && (pod.startedAt === undefined || waiting));
}

/**
 * An app that has crashed finds its work again when it restarts, so it is waited for. Only a rollout or a delete, which
 * may be the cure, gives up on one that has not started or is in a crash loop.
 * @param {Departure} departure
 */
function isBeyondDraining({ cause, pod }) {
  if (pod.phase === "failed" || pod.phase === "succeeded") return cause !== "scale-down" || pod.claims.length === 0;
  const cannotStayUp = pod.containers.every(({ init, state, restarts, lastTermination: run }) => {
    const wasBrief = (run?.finishedAt ?? 0n) - (run?.startedAt ?? run?.finishedAt ?? 0n) < 600_000n;
    return init || (state.tag === "waiting" && (!run || (restarts >= 3 && wasBrief)));
  });
  return (cause === "rollout" || cause === "deletion") && cannotStayUp;
}

/**
 * Throws a string, which becomes the error of a WIT `result`. Throwing an `Error` would trap.
 * @param {string} json
 * @returns {{ port: number | string }}
 */
function parseSettings(json) {
  const { port, ...rest } = JSON.parse(json) ?? {};
  const [unknown] = Object.keys(rest);
  if (unknown !== undefined) throw `unknown setting \`${unknown}\`; the only one is \`port\``;
  if (typeof port === "string" && /[a-z]/.test(port)) return { port };
  // Helm quotes numbers.
  const number = typeof port === "string" ? Number(port) : port;
  if (Number.isInteger(number) && number >= 1 && number <= 65535) return { port: number };
  throw "`port` must be a number from 1 to 65535, or the name of a container's port";
}

/**
 * A name is looked up in each pod, so it stays right while a rollout changes the number.
 * @param {string} pod
 * @param {number | string} port
 */
function endpointOf(pod, port) {
  if (typeof port === "number") return { pod, port };
  const named = ports(pod).find(({ name }) => name === port);
  if (!named) throw `${pod} has no TCP port named ${port}`;
  return { pod, port: named.number };
}

/**
 * @param {Context} context
 * @param {Departure} departure
 * @param {string} method
 * @param {string} path
 */
function call(context, departure, method, path) {
  const endpoint = endpointOf(departure.pod.name, parseSettings(context.settings).port);
  return send({ endpoint, method, path, headers: [], body: new Uint8Array() });
}

/** @param {Response} response */
function succeeded({ status }) {
  return status >= 200 && status < 300;
}

/**
 * @param {string} what
 * @param {Response} response
 * @returns {Verdict & { tag: "wait" }}
 */
function wait(what, { status, body }) {
  const quote = new TextDecoder().decode(body.subarray(0, 200)).trim();
  return { tag: "wait", val: { reason: `${what}: HTTP ${status} ${quote}`.trim() } };
}

/**
 * An import throws an `Error` that has the WIT error as its `payload`. Any other `Error` is a bug, shown with its line.
 * @param {unknown} error
 * @returns {Verdict & { tag: "failed" }}
 */
function failed(error) {
  const { payload } = /** @type {{ payload?: IoError }} */ (error);
  if (!payload && error instanceof Error) panicked(error.stack?.split("\n")[0] ?? "", String(error));
  return { tag: "failed", val: payload ? `${payload.tag}: ${payload.val}` : String(error) };
}
