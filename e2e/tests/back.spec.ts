import {
  ANA, BRUNO, HOME, HOME_PAGE, NEW_PASSWORD, PASSWORD, codeIn, expect, linkIn, test, type Person, type Site,
} from "../support/fixtures";

const NOTE = { Subject: "Groceries", Note: "Eggs and flour" };
const NOTES = "outbox WHERE kind = 'note'";
const REPORTS = "outbox WHERE kind = 'report'";
const REPORT = "Mail me an activity report";

async function signInAndOpen(ana: Person, site: Site, path: string) {
  await ana.signIn(ANA);
  await site.mailbox.waitFor("new browser");
  await ana.page.goto(path);
}

async function handOverToBruno(browser: Person) {
  await browser.submit("Sign out");
  await browser.signIn(BRUNO);
}

async function fieldsHold(person: Person, fields: Record<string, string>) {
  // Chromium restores the fields once it has read the whole page.
  await person.page.waitForFunction("document.readyState === 'complete'");
  for (const [label, value] of Object.entries(fields)) await expect(person.field(label)).toHaveValue(value);
}

async function offerToRevokeAll(ana: Person, site: Site) {
  await signInAndOpen(ana, site, "/account");
  await ana.page.request.post("/account/tokens", { form: { name: "laptop" } });
  await ana.submit("Change the password", { "Current password": PASSWORD, "New password": NEW_PASSWORD });
}

/** Goes Back to a page that was the answer to a post. Chromium has no copy of it, and offers to post again. */
async function goBackAndPostAgain(person: Person) {
  await expect(person.page.goBack()).rejects.toThrow("ERR_CACHE_MISS");
  await person.page.waitForURL("chrome-error://chromewebdata/");
  await person.page.reload();
}

for (const javaScriptEnabled of [true, false]) {
  test.describe(`with scripts ${javaScriptEnabled ? "on" : "off"}`, () => {
    test.use({ javaScriptEnabled });

    test("Back shows the next user neither a note nor the news of it", async ({ site, visit }) => {
      const browser = await visit(site.url, HOME);
      await signInAndOpen(browser, site, "/notifications");
      await browser.submit("Send the note", NOTE);
      await handOverToBruno(browser);
      await browser.goBackThrough("Sign in", "Notifications", "Notifications");
      await fieldsHold(browser, { Subject: "", Note: "" });
    });

    test("Back shows the next user nothing that was typed and not sent", async ({ site, visit }) => {
      const browser = await visit(site.url, HOME);
      await signInAndOpen(browser, site, "/notifications");
      await browser.fill(NOTE);
      await browser.follow("Account");
      await browser.fill({ "Token name": "Ana's laptop" });
      await handOverToBruno(browser);
      await browser.goBackThrough("Sign in", "Account");
      await fieldsHold(browser, { "Token name": "" });
      await browser.goBackThrough("Notifications");
      await fieldsHold(browser, { Subject: "", Note: "" });
      await browser.goBackThrough(HOME_PAGE, "Sign in");
      await fieldsHold(browser, { Email: "" });
    });

    test("the news of a changed password is there after Back for its owner, and not for the next user", async ({ site, visit }) => {
      const browser = await visit(site.url, HOME);
      await offerToRevokeAll(browser, site);
      await browser.follow("Back to your account");
      await browser.submit("Make a token", { "Token name": "phone" });
      await browser.goBackThrough("Account", "Done");
      await expect(browser.main).toContainText("Your password is changed");
      await handOverToBruno(browser);
      await browser.goBackThrough("Sign in", "Account");
      await expect(browser.main).toContainText(BRUNO);
      await expect(browser.main).not.toContainText("Your password is changed");
    });

    test("Back after making a token lists it, with an empty form", async ({ site, visit }) => {
      const ana = await visit(site.url, HOME);
      await signInAndOpen(ana, site, "/account");
      await ana.submit("Make a token", { "Token name": "laptop" });
      await ana.goBackThrough("Account");
      await expect(ana.link("Revoke laptop")).toBeVisible();
      await fieldsHold(ana, { "Token name": "" });
    });

    test("Back after a report or a note shows the new budget, and the text until it is sent", async ({ site, visit }) => {
      const ana = await visit(site.url, HOME);
      await signInAndOpen(ana, site, "/notifications");
      await ana.submit(REPORT, NOTE);
      await ana.goBackThrough("Notifications");
      await expect(ana.main).toContainText("3 of 5 left");
      await fieldsHold(ana, NOTE);

      await ana.submit("Send the note");
      await ana.goBackThrough("Notifications");
      await expect(ana.main).toContainText("2 of 5 left");
      await expect(ana.region("Mail to you")).toContainText(NOTE.Subject);
      await fieldsHold(ana, { Subject: "", Note: "" });
    });

    test("a report that is asked for again after Back is a new one", async ({ site, visit }) => {
      const ana = await visit(site.url, HOME);
      await signInAndOpen(ana, site, "/notifications");
      for (const reports of [1, 2]) {
        await ana.submit(REPORT);
        await expect(ana.page.getByRole("status")).toHaveText("Your report is on its way.");
        expect(site.count(REPORTS)).toBe(reports);
        await ana.goBackThrough("Notifications");
      }
    });

    test("a refused note that is sent later is not sent again by Back and a reload", async ({ site, visit }) => {
      const ana = await visit(site.url, HOME);
      await signInAndOpen(ana, site, "/notifications");
      site.limits(`set email 1/1h --account ${ANA}`);
      const budget = async () => (await ana.page.request.get("/notifications")).text();
      await expect.poll(budget).toContain("0 of 1 left");
      await ana.submit("Send the note", NOTE);
      await expect(ana.alert).toContainText("Not sent");

      site.limits(`unset --account ${ANA}`);
      await expect.poll(budget).toContain("4 of 5 left");
      await ana.submit("Send the note");
      await expect(ana.page.getByRole("status")).toHaveText("Your note is on its way.");
      await goBackAndPostAgain(ana);
      await expect(ana.main).toContainText("already sent");
      expect(site.count(NOTES)).toBe(1);
    });

    test("a second click on the link to revoke all tokens leaves the question open, however late it comes", async ({ site, visit }) => {
      const ana = await visit(site.url, HOME);
      await offerToRevokeAll(ana, site);
      const click = await ana.aimAt(ana.link("Revoke all tokens"));
      await Promise.all([ana.page.waitForEvent("load"), click()]);
      // This waits until the button would take a click, and does not click it.
      await ana.button("Revoke all tokens").click({ trial: true });
      await click();
      await expect(ana.heading).toHaveText("Revoke all tokens?");
      await ana.goBackThrough("Done");
      await expect(ana.main).toContainText("Your API tokens still work");
      expect(site.count("api_tokens")).toBe(1);
    });

    test("a question that is answered after a sign-out does nothing, says so, and is asked again", async ({ site, visit }) => {
      const ana = await visit(site.url, HOME);
      await signInAndOpen(ana, site, "/account");
      await ana.submit("Make a token", { "Token name": "laptop" });
      await ana.follow("Back to your account");
      await ana.follow("Revoke laptop");
      const otherTab = await ana.openTab();
      await otherTab.page.goto("/");
      await otherTab.submit("Sign out");

      await ana.submit("Revoke the token");
      await expect(ana.alert).toContainText("nothing was done");
      await ana.tryPassword(ANA, PASSWORD);
      await expect(ana.heading).toHaveText("Revoke this token?");
      expect(site.count("api_tokens")).toBe(1);
      await ana.submit("Revoke the token");
      expect(site.count("api_tokens")).toBe(0);
      await ana.goBackThrough("Account", "Sign in");
      await expect(ana.alert).toHaveCount(0);
    });
  });
}

test("a note that is sent after a sign-out keeps its text, and signing in returns to its page", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await signInAndOpen(ana, site, "/notifications");
  // A refusal on an earlier page does not make this one's text private.
  await ana.submit("Send the note", { Note: "No subject" });
  await ana.page.goto("/notifications");
  await ana.page.request.post("/logout");
  await ana.submit("Send the note", NOTE);
  await expect(ana.heading).toHaveText("Nothing was done");
  await fieldsHold(ana, NOTE);
  await ana.main.getByRole("link", { name: "Sign in" }).click();
  await ana.submit("Sign in", { Email: ANA, Password: PASSWORD });
  await expect(ana.heading).toHaveText("Notifications");
});

test("Back tells the next user nothing of a lock and its mail", async ({ site, visit }) => {
  const browser = await visit(site.url, HOME);
  await browser.page.goto("/unlock");
  await browser.submit("Send the link", { Email: ANA });
  await browser.submit("Unlock this browser", { "Code from the mail": codeIn(await site.mailbox.waitFor("Unlock")) });
  await browser.signIn(ANA);
  await handOverToBruno(browser);
  await browser.goBackThrough("Sign in", HOME_PAGE, "Sign in");
  await expect(browser.main).not.toContainText("This browser is unlocked");
  for (let page = 1; page <= 2; page++) {
    await browser.goBackThrough("Unlock sign-in");
    await fieldsHold(browser, { Email: "" });
  }
});

test("no button that acts lies where the click before it was, on any screen", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await offerToRevokeAll(ana, site);
  const done = ana.page.url();
  await (await visit(site.url, HOME)).signIn(ANA, NEW_PASSWORD);
  const guest = await visit(site.url, "192.0.2.1");
  await guest.guess(BRUNO, 10);

  // The first page may have been scrolled to any height, so the two must not share a column of pixels.
  const pairs = [
    [ana, done, ana.link("Revoke all tokens"), ana.button("Revoke all tokens")],
    [ana, "/account", ana.link("Revoke laptop"), ana.button("Revoke the token")],
    [ana, "/account", ana.link("End the session"), ana.button("End the session")],
    [guest, "/login", guest.button("Send the unlock mail"), guest.button("Send again")],
    [guest, "/reset", guest.button("Send the link"), guest.button("Send again")],
  ] as const;
  for (const width of [320, 390, 660, 1280]) {
    for (const [{ page }, path, first, second] of pairs) {
      await page.setViewportSize({ width, height: 720 });
      await page.goto(path);
      const before = (await first.boundingBox())!;
      await Promise.all([page.waitForEvent("load"), first.click()]);
      const after = (await second.boundingBox())!;
      const gap = Math.max(before.x - (after.x + after.width), after.x - (before.x + before.width));
      expect(gap, `${path} at ${width}`).toBeGreaterThan(0);
    }
  }
});

test("a refused note that the browser's history posts again is shown to its owner alone", async ({ site, visit }) => {
  const browser = await visit(site.url, HOME);
  await signInAndOpen(browser, site, "/notifications");
  await browser.submit("Send the note", { Note: NOTE.Note });
  await browser.submit("Sign out");
  await goBackAndPostAgain(browser);
  await expect(browser.heading).toHaveText("Nothing was done");
  expect(await browser.page.content()).not.toContain(NOTE.Note);

  const otherTab = await browser.openTab();
  await otherTab.signIn(BRUNO);
  await browser.page.reload();
  await expect(browser.alert).toContainText(BRUNO);
  expect(await browser.page.content()).not.toContain(NOTE.Note);

  await otherTab.signIn(ANA);
  await browser.page.reload();
  await fieldsHold(browser, { Note: NOTE.Note });
});

test("Back to a link that has just been used tells the next user nothing of its account", async ({ site, visit }) => {
  const browser = await visit(site.url, HOME);
  await browser.page.request.post("/reset", { form: { email: ANA } });
  await browser.page.goto(linkIn(await site.mailbox.waitFor("Reset your")));
  await browser.submit("Set the password", { "New password": NEW_PASSWORD });
  await browser.submit("Sign out");
  await browser.goBackThrough(HOME_PAGE, "This link no longer works");

  await browser.page.request.post("/unlock", { form: { email: ANA } });
  await browser.page.goto(linkIn(await site.mailbox.waitFor("Unlock")));
  await browser.submit("Unlock this browser");
  await browser.signIn(ANA, NEW_PASSWORD);
  await browser.submit("Sign out");
  await browser.goBackThrough(HOME_PAGE, "Sign in", "This is done");
  await expect(browser.main).not.toContainText(ANA);
  await browser.follow("Go to sign-in");
  await fieldsHold(browser, { Email: "" });
  await browser.signIn(BRUNO);
  await browser.goBackThrough("Sign in", "This link no longer works");
});

test("the page that kept a signed-out user's text does not show it again after they have come and gone", async ({ site, visit }) => {
  const browser = await visit(site.url, HOME);
  await signInAndOpen(browser, site, "/notifications");
  await browser.page.request.post("/logout");
  await browser.submit("Send the note", NOTE);
  await browser.page.reload();
  await fieldsHold(browser, NOTE);

  const otherTab = await browser.openTab();
  await otherTab.signIn(ANA);
  await otherTab.submit("Sign out");
  await browser.page.reload();
  await expect(browser.heading).toHaveText("Nothing was done");
  expect(await browser.page.content()).not.toContain(NOTE.Note);
});
