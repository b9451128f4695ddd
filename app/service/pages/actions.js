// What the dashboard can do to an item, and the dialog that confirms it.

import { $, Refusal } from "./common.js";

const ACTIONS = {
  Approve: { path: "bank/approve", effect: "It will be scored in the sessions that start from now on." },
  Reject: { path: "bank/reject", effect: "Its pretest ends, and it will not be scored.", reasoned: true },
  Withdraw: {
    path: "bank/withdraw",
    effect: "It leaves the test at once, running sessions included. Finished sessions keep their scores.",
    reasoned: true,
  },
  Dismiss: { path: "alarms/dismiss", effect: "Its alarm is cleared, and it is watched afresh." },
  "Put back": {
    path: "bank/reinstate",
    effect: "It gets the status that it had before, and any alarm on it is cleared. A pretest starts afresh.",
  },
};
export const OFFERED = {
  calibrated: ["Approve", "Reject"],
  pretest: ["Reject", "Withdraw"],
  production: ["Withdraw"],
  retired: ["Put back", "Withdraw"],
  rejected: ["Put back"],
};
const UNKNOWN = "The server did not answer, so this may or may not have been done. Close this and check the item.";

/** Ask, and then act on an item that was `seen` with this status. `ask` calls the API, and `after` follows any reply. */
export function propose(verb, item, seen, ask, after) {
  const { path, effect, reasoned } = ACTIONS[verb];
  $("question").textContent = `${verb} ${item}?`;
  $("effect").textContent = effect;
  $("confirm").textContent = verb;
  $("cancel").textContent = "Cancel";
  $("reason").hidden = !reasoned;
  $("reason").value = $("refused").textContent = "";
  let force;
  $("decision").onsubmit = async () => {
    setBusy(true);
    try {
      await ask(path, { items: [item], seen, force, reason: $("reason").value || undefined }, 60);
      setBusy(false);
      $("asking").close();
    } catch (error) {
      setBusy(false);
      $("refused").textContent = error instanceof Refusal ? `Nothing was changed: ${error.message}` : UNKNOWN;
      if (verb === "Withdraw" && error.word === "impossible_test") {
        force = true;
        $("confirm").textContent = "Withdraw anyway";
      }
      $("cancel").textContent = "Close";
      $("cancel").focus();
    }
    after();
  };
  $("asking").showModal();
}

/** A request that has been sent cannot be called back, so nothing may look like a way to cancel it. */
function setBusy(busy) {
  for (const id of ["confirm", "cancel", "reason"]) $(id).disabled = busy;
  $("decision").ariaBusy = busy;
  $("busy").textContent = busy ? "Waiting for the server. This can no longer be cancelled." : "";
  $("refused").textContent = "";
}

$("cancel").onclick = () => $("asking").close();
$("asking").onclose = () => $("cancel").disabled && $("asking").showModal(); // Escape cannot always be prevented
