// Erasing takes a dry run, then a confirmation, and ends in a receipt.
import { callTenant } from "./api.js";
import { download, el } from "./dom.js";
import { button, field, form, settle, submit } from "./forms.js";
import { card, facts, notice } from "./parts.js";
import { counted, link, shown, time } from "./values.js";

export function erasureCard(about, selector) {
  const node = el(".stack");
  const preview = async () => confirmation(node, selector, await callTenant("memory.erase", { ...selector, dry_run: true }));
  node.append(el("p.muted", about), form(submit("Preview erasure", "plain"), preview));
  return card("Erasure", node);
}

function confirmation(node, selector, plan) {
  const word = selector.user ?? "erase";
  const idempotency_key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const controls = [
    field("Reference (kept for good: no personal data)", "reason", "", { required: true, placeholder: "request 17" }),
    field(`Type “${word}” to confirm`, "word", "", { required: true }),
    submit("Erase for good", "danger"),
  ];
  async function erase(given) {
    if (given.word !== word) throw new Error(`Nothing was erased. Type “${word}” exactly to confirm.`);
    settle(node, receipt(await callTenant("memory.erase", { ...selector, reason: given.reason, idempotency_key })));
    dispatchEvent(new Event("erased"));
  }
  const title = `Dry run: ${counted(plan.items.length, "item")} would be destroyed`;
  return [notice("warn", title, shown(plan.counts), "Nothing has been erased yet. It can't be undone."), held(plan), form(controls, erase)];
}

function held({ kept, unconfirmed = [], to_review = [] }) {
  const count = new Set(Object.values(kept).flat()).size;
  const late = unconfirmed.length > 0 && `Not yet confirmed by ${unconfirmed.join(", ")}`;
  const hold = count > 0 && `A legal hold keeps ${counted(count, "item")}`;
  const doubt = to_review.length > 0 && `It leaves ${counted(to_review.length, "linked item")} to review`;
  const title = [hold, doubt, late].filter(Boolean).join(". ");
  const advice = [
    hold && link("reports", { name: "holds" }, "See the holds"),
    doubt && "The proof fails until each is erased or kept. `mnemolog to-review` lists them.",
    late && "Each node purges before it serves again.",
  ];
  return title !== "" && notice("warn", title, ...advice.filter(Boolean).map((part) => el("p", part)));
}

function receipt(erasure) {
  const { id, reason, finished_at, counts, key, signature } = erasure;
  return [
    notice("good", `Erased ${counted(erasure.items.length, "item")}`, "Keep the signed receipt outside the store."),
    held(erasure),
    facts({ Receipt: el("code", id), Reference: reason, Finished: time(finished_at), Destroyed: shown(counts) }),
    facts({ "Signed by": el("code", key), Signature: el("code", signature) }),
    el(".actions", button("Download receipt", () => download("erasure.json", erasure)), link("reports", { name: "erased", reference: id }, "Prove this erasure")),
  ];
}
