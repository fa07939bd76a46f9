import { ANA, BRUNO, HOME, OFFICE, PASSWORD, expect, test } from "../support/fixtures";

test("signing in returns to the page that was asked for, and a typed email follows its owner", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.goto("/notifications");
  await ana.tryPassword(ANA, "a guess");
  await expect(ana.alert).toBeFocused();
  for (const link of ["Forgot your password?", "Sign in"]) {
    await ana.follow(link);
    await expect(ana.field("Email")).toHaveValue(ANA);
  }
  const otherTab = await ana.openTab();
  await otherTab.page.goto("/unlock");
  await expect(otherTab.field("Email")).toHaveValue(ANA);
  await ana.tryPassword(ANA, PASSWORD);
  await expect(ana.heading).toHaveText("Notifications");

  await ana.submit("Send the note", { Subject: "Long", Note: "あ".repeat(10_001) });
  await expect(ana.field("Note")).toBeFocused();
  await ana.submit("Send the note", { Note: "あ".repeat(10_000) });
  await expect(ana.main).toContainText("note is on its way");
});

test("a known browser is warned of the lock that it is about to put on its neighbours", async ({ site, visit }) => {
  const ana = await visit(site.url, OFFICE);
  await ana.signIn(ANA);
  await (await visit(site.url, OFFICE)).guess(BRUNO, 7);
  await ana.guess(ANA, 1);
  await expect(ana.alert).toContainText("2 tries left, then sign-in pauses for 30 minutes for others on your network");
});

test.describe("with a low account limit", () => {
  test.use({ settings: { ACCOUNT_LIMIT: "2/1h", AUTH_LIMIT: "3/15m" } });

  test("the sign-in page goes on showing an account's or a browser's lock, and leads to another account", async ({ site, visit }) => {
    const known = await visit(site.url, HOME);
    await known.signIn(ANA);
    await known.guess(ANA, 3);
    await known.page.context().clearCookies({ name: "catraca_email" });
    await known.page.setExtraHTTPHeaders({ "x-forwarded-for": "192.0.2.1" });
    await known.isLockedOut();
    await expect(known.main).toContainText("from this browser");

    const newcomer = await visit(site.url, OFFICE);
    await newcomer.guess(ANA, 2);
    await newcomer.isLockedOut();
    await expect(newcomer.main).toContainText("for this email");
    await newcomer.page.getByRole("link", { name: "Use another account" }).click();
    await newcomer.signIn(BRUNO);
  });
});

test("a tab left open as one user does nothing as the next, says why, and keeps the text", async ({ site, visit }) => {
  const tab = await visit(site.url, HOME);
  await tab.signIn(ANA);
  await tab.page.goto("/notifications");
  await tab.page.request.post("/login", { form: { email: BRUNO, password: PASSWORD } });

  expect((await tab.submit("Send the note", { Subject: "Private", Note: "<b>For Ana</b>" })).status()).toBe(409);
  await expect(tab.alert).toContainText(`now signed in as ${BRUNO}`);
  await expect(tab.field("Note")).toHaveValue("<b>For Ana</b>");
  expect(site.count("outbox WHERE kind = 'note'")).toBe(0);
});

test("the current password is no new one", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.signIn(ANA);
  await ana.page.goto("/account");
  await ana.submit("Change the password", { "Current password": PASSWORD, "New password": PASSWORD });
  await expect(ana.alert).toContainText("That is the current password");
  await expect(ana.field("New password")).toBeFocused();
});

test("a new token is whole on a phone, and its button copies it", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.setViewportSize({ width: 320, height: 640 });
  await ana.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await ana.signIn(ANA);
  await ana.page.goto("/account");
  await ana.submit("Make a token", { "Token name": "laptop" });
  const token = ana.page.getByLabel("Your new token");
  expect(await token.evaluate((box) => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight)).toBe(true);
  await ana.page.getByRole("button", { name: "Copy" }).click();
  await expect(ana.page.getByRole("button", { name: "Copied" })).toBeVisible();
  expect(await ana.page.evaluate(() => navigator.clipboard.readText())).toBe(await token.inputValue());
});

test.describe("with a smooth API rate", () => {
  test.use({ settings: { API_LIMIT: "1/1h burst 10" } });

  test("the meter counts down to the last point's return, and not the next one's", async ({ site, visit }) => {
    const ana = await visit(site.url, HOME);
    await ana.page.goto("/");
    for (const left of [9, 8, 7]) {
      await ana.page.getByRole("button", { name: "Make a call" }).click();
      await expect(ana.region("API")).toContainText(`${String(left)} of 10 left`);
    }
    await expect(ana.region("API")).toContainText("Full again in 3 hours");
  });
});

test("the meter does not blame Redis for a server that does not answer", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.goto("/");
  const call = ana.page.getByRole("button", { name: "Make a call" });
  await ana.page.route("/fn/make-a-call", (route) => route.fulfill({ status: 502 }), { times: 1 });
  await call.click();
  await expect(ana.region("API")).toContainText("The call failed");
  await call.click();
  await expect(ana.region("API")).toContainText("99 of 100 left");
  await site.goDown();
  await call.click();
  await expect(ana.region("API")).toContainText("The call failed");
});
