// Keeps the status current, and says within seconds when it cannot.

import { call, pathOf, pause } from "./api.js";

const REFRESH_MS = 2000;
const OVERDUE_MS = 2500;
const PROBE_MS = 1000;
const GIVE_UP_MS = 15000;

/** The server answers its own probe even while Redis is stuck. */
function whoIsSilent() {
  return call("healthz", undefined, AbortSignal.timeout(PROBE_MS)).then(
    () => new Error("Redis does not answer."),
    () => new Error("The server does not answer."),
  );
}

/** Until the signal ends it. A late reply still counts, after the warning that it is overdue. */
export async function watch(namespace, signal, onStatus, onTrouble) {
  while (!signal.aborted) {
    let isPending = true;
    pause(OVERDUE_MS).then(async () => {
      const cause = isPending && (await whoIsSilent());
      if (isPending && !signal.aborted) onTrouble(cause);
    });
    const deadline = AbortSignal.timeout(GIVE_UP_MS);
    const asking = call(
      pathOf(namespace, "status"),
      undefined,
      AbortSignal.any([signal, deadline]),
    );
    const outcome = await asking.catch((error) => error);
    isPending = false;
    if (signal.aborted || deadline.aborted) continue;
    (outcome instanceof Error ? onTrouble : onStatus)(outcome);
    await pause(REFRESH_MS);
  }
}
