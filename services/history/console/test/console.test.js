// The console as an auditor uses it, over the history that `make dev` makes up.

/** @import { Locator, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { launchBrowser, startStack } from "./stack.js";

const PATIENCE_MS = 60_000;
const TOKEN = "local-token-of-u-17";

const [stack, browser] = await Promise.all([startStack(), launchBrowser()]);
after(() => Promise.all([browser.close(), stack.stop()]));

/**
 * A test on a page of its own, which fails on a script error, a breach of the policy or a request elsewhere.
 * @param {string} name @param {string} address @param {(page: Page) => Promise<void>} steps
 */
function visit(name, address, steps) {
  test(name, async () => {
    const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
    page.setDefaultTimeout(PATIENCE_MS);
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content Security Policy/.test(line.text()) && faults.push(line.text()));
    page.on("request", (sent) => /^(blob:)?http:\/\/127\.0\.0\.1:/.test(sent.url()) || faults.push(sent.url()));
    try {
      await page.goto(`${stack.url}/${address}`);
      await steps(page);
    } finally {
      await page.close();
      assert.deepEqual(faults, []);
    }
  });
}

/** Waits until `probe` gives `expected`. @param {() => Promise<unknown>} probe @param {unknown} expected */
async function settles(probe, expected) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!isDeepStrictEqual(await probe(), expected) && Date.now() < deadline) await pause(25);
  assert.deepEqual(await probe(), expected);
}

/** @param {Locator} locator @param {string[]} texts */
const shows = (locator, ...texts) => settles(() => locator.allInnerTexts(), texts);
/** The value and the author of a field in the state. @param {Page} page @param {string} path */
const field = (page, path) => page.locator(`aside tr:has(code:text-is("${path}")) td bdi`);
/** @param {Page} page @param {string} type */
const card = (page, type) => page.locator(`article:has(h3 :text-is("${type}"))`);

/** @param {Page} page @param {string} label @param {string} text */
async function enter(page, label, text) {
  await page.getByLabel(label).fill(text);
  await page.getByLabel(label).press("Enter");
}

/** @param {string} id @param {string} command @param {object} input */
async function send(id, command, input) {
  const response = await fetch(`${stack.serviceUrl}/customers/${encodeURIComponent(id)}/${command}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" },
    body: JSON.stringify(input),
  });
  const outcome = await response.json();
  assert.ok(response.ok, outcome.detail);
  return () => stack.database.collection("customers_audit").countDocuments({ commandId: outcome.commandId });
}

/** @param {string} id @param {string} name @param {string} email */
async function register(id, name, email) {
  await settles(
    await send(id, "register", { name, email, address: { street: "1 Main Street", city: "Linz", country: "AT" } }),
    1,
  );
}

visit("a search is in the address, and Back undoes it", "", async (page) => {
  await page.getByLabel("Entity").fill("c-1001");
  await enter(page, "Changed field", "address/city");
  const types = page.locator("tbody td:nth-child(4)");
  await shows(types, "AddressCorrected", "Relocated", "Registered");
  assert.equal(new URL(page.url()).hash, "#trail?collection=customers&entity=c-1001&path=%2Faddress%2Fcity");
  await page.reload();
  await shows(types, "AddressCorrected", "Relocated", "Registered");
  await page.goBack();
  await settles(() => types.count(), 50);
});

visit("paging reaches the first entry", "", async (page) => {
  await page.getByRole("button", { name: "Show older entries" }).click();
  await settles(
    () => page.locator("tbody tr").count(),
    await stack.database.collection("customers_audit").countDocuments(),
  );
  await shows(page.locator("tbody .position").last(), "#1");
});

visit("the chart leads to unattributed writes, gaps and spans of time", "", async (page) => {
  await page.getByRole("link", { name: "2 unattributed", exact: true }).click();
  await shows(page.locator("tbody tr.warn td:nth-child(3)"), "c-1001", "c-1004");
  await shows(page.locator("tbody ins"), "95000", "9007199254740993017");
  await page.goBack();
  await page.locator(".bars a:has(.bad)").click();
  await page.waitForURL(/from=.*to=/);
  await shows(page.locator("tbody tr.bad td:nth-child(3)"), "c-1007");
});

visit("a timeline shows old beside new, and links corrections both ways", "#entity?id=c-1001", async (page) => {
  await shows(card(page, "Unattributed").locator("td"), "/creditLimit", "2500", "95000");
  await shows(field(page, "/address/city"), "Graz", "u-23");
  const chosen = page.locator("article[aria-current] h3");
  await card(page, "AddressCorrected")
    .getByRole("link", { name: /^Corrects #/ })
    .click();
  await shows(chosen, "Relocated");
  await shows(field(page, "/address/city"), "Gratz", "u-17");
  await card(page, "Relocated")
    .getByRole("link", { name: /^Corrected by #/ })
    .click();
  await shows(chosen, "AddressCorrected");
});

visit("the state follows a version and both times", "#entity?id=c-1001&version=1", async (page) => {
  await shows(field(page, "/address/city"), "Linz", "onboarding");
  const shownTime = await card(page, "Relocated").locator("header time").innerText();
  await page.getByLabel("As known at").selectOption("Time");
  await enter(page, "Time, version or entry", shownTime);
  await shows(field(page, "/address/city"), "Gratz", "u-17");

  await page.getByRole("button", { name: "Show latest" }).click();
  await shows(page.locator("aside header h2"), "Latest state");
  await enter(page, "In effect at", shownTime);
  await shows(field(page, "/creditLimit"), "2500");
  await enter(page, "In effect at", "2001-01-01");
  await shows(page.locator("aside .notice h2"), "Not there yet");
});

visit("a gap and a delete say why there is no state", "#entity?id=c-1007", async (page) => {
  await card(page, "Gap").locator(".position").click();
  await shows(page.locator("aside .notice h2"), "Unknown");
  await shows(card(page, "Gap").locator("p code"), "/email");
  await page.goto(`${stack.url}/#entity?id=c-1010`);
  await shows(page.locator("aside .notice h2"), "Deleted");
  await shows(card(page, "Closed").locator("q"), "Merged into Example Freight");
});

visit("the keyboard is enough", "#streams", async (page) => {
  await shows(page.locator("h1"), "Streams");
  await page.keyboard.press("/");
  await page.locator("input[name=entity]:focus").waitFor();
  await page.keyboard.type("c-1001\n");
  await settles(() => page.locator("tbody tr").count(), 6);
  for (const key of ["j", "j", "j", "j", "k", "Enter"]) await page.keyboard.press(key);
  await shows(page.locator("article[aria-current] h3"), "Unattributed");
  for (const key of ["j", "Enter"]) await page.keyboard.press(key);
  await shows(page.locator("article[aria-current] h3"), "Relocated");
});

visit("an export has the filtered entries, with every digit", "#trail?type=Unattributed", async (page) => {
  for (const [label, name, lines] of /** @type {const} */ ([
    ["CSV", "customers.csv", 3],
    ["JSON Lines", "customers.jsonl", 2],
  ])) {
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByRole("button", { name: `Export ${label}` }).click(),
    ]);
    const text = await readFile(await download.path(), "utf8");
    assert.deepEqual([download.suggestedFilename(), text.trim().split("\n").length], [name, lines]);
    assert.match(text, /9007199254740993017/);
  }
});

visit("markup in ids, values and filters stays text", "", async (page) => {
  const [id, name] = ["<b>a/b?c#d&e</b>", "<script>document.title='run'</script><img src=x>"];
  await register(id, name, "markup@example.com");
  await enter(page, "Entity", id);
  await shows(page.locator("tbody td:nth-child(3)"), id);
  await page.getByRole("link", { name: id }).click();
  await shows(field(page, "/name"), name, "u-17");
  await shows(page.locator("h1"), `customer ${id}`);
  assert.equal(await page.locator("main :is(script, img, b)").count(), 0);

  await page.keyboard.press("/");
  await enter(page, "Actor", '{"$ne":null}');
  await shows(page.locator(".notice h2"), "No entry matches");
  const policy = (await fetch(stack.url)).headers.get("Content-Security-Policy");
  assert.match(policy ?? "", /^default-src 'none'; script-src 'self';/);
});

visit("a link to an entry far down a timeline shows that entry", "", async (page) => {
  await register("busy", "Busy Example", "busy@example.com");
  for (let limit = 1; limit < 55; limit++) await send("busy", "change-credit-limit", { limit: String(limit) });
  await settles(await send("busy", "change-credit-limit", { limit: "55" }), 1);
  await page.goto(`${stack.url}/#entity?id=busy&version=2`);
  await shows(page.locator(".pinned article[aria-current] td"), "/creditLimit", "0", "1");
});

visit("bad input and an outage say what is wrong", "#trail?from=yesterday", async (page) => {
  await page
    .getByRole("alert")
    .getByText(/from: expected a time like/)
    .waitFor();
  assert.equal(await page.getByLabel("From").inputValue(), "yesterday");
  await page.goto(`${stack.url}/#entity?id=nobody`);
  await shows(page.locator(".notice h2"), "Not found");

  await page.context().setOffline(true);
  await page.getByRole("link", { name: "Trail", exact: true }).click();
  await shows(page.locator(".notice h2"), "The server did not answer");
  await page.context().setOffline(false);
  await page.getByRole("button", { name: "Try again" }).click();
  await shows(page.locator("h1"), "Trail of customers");
});

visit("the theme follows the system until one is chosen", "", async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await shows(page.locator("h1"), "Trail of customers");
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.getByLabel("Theme").selectOption("Light");
  await page.reload();
  await settles(background, light);
});

visit("a token is asked for, and stays out of every address", "", async (page) => {
  const server = await stack.serveWithTokens();
  /** @type {string[]} */
  const addresses = [];
  page.on("request", (sent) => addresses.push(sent.url(), page.url()));
  try {
    await page.goto(`${server.url}/#entity?id=c-1001`);
    await enter(page, "Token", "not-the-right-token");
    await shows(page.getByRole("alert"), "The server did not accept that token.");
    await enter(page, "Token", TOKEN);
    await shows(page.locator("h1"), "customer c-1001");
    await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Export CSV" }).click()]);
    await page.getByRole("button", { name: "Sign out" }).click();
    await shows(page.locator(".notice h2"), "Sign in to read the trail");
    assert.ok(!addresses.join().includes(TOKEN));
  } finally {
    await server.stop();
  }
});

visit("streams show their lag and headroom", "#streams", async (page) => {
  await shows(page.locator("tbody td:nth-child(2)"), "audit", "publish");
  assert.match(await page.locator("tbody tr").first().innerText(), /running.*\d (ms|s)\b.*\d (ms|s|min|h|days?)\b/is);
});

// Last, since it spoils the trail.
visit("verification passes, then names an edited entry", "#verification", async (page) => {
  await page.getByRole("button", { name: "Verify now" }).click();
  await shows(page.locator(".verdict h2"), "The trail is intact");
  const trail = stack.database.collection("customers_audit");
  await trail.updateOne({ entityId: "c-1003", type: "Registered" }, { $set: { actor: "u-17" } });
  const position = (await trail.findOne({ entityId: "c-1003", type: "Registered" }))?._id;
  await page.getByRole("button", { name: "Verify now" }).click();
  await shows(page.locator(".verdict h2"), "The trail does not verify");
  await page.getByRole("link", { name: `#${position}`, exact: true }).click();
  await shows(page.locator("h1"), `Entry ${position}`);
});
