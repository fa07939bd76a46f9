import type { Locator } from "@playwright/test";
import {
  ANA, HOME, NEW_PASSWORD, OFFICE, PASSWORD, codeIn, expect, linkIn, test, type Person, type Site, type SlowProxy,
} from "../support/fixtures";

const NOTES = "outbox WHERE kind = 'note'";

/** Presses a button, and returns once the server has answered. The browser never gets that answer. */
async function pressUnanswered(ana: Person, slowProxy: SlowProxy, button: string) {
  const click = await ana.aimAt(ana.button(button));
  await Promise.all([slowProxy.holdNextAnswer(), click()]);
  return click;
}

/** A double click whose second click lands on the next page. */
async function clickBeforeAndAfterTheLoad(ana: Person, target: Locator) {
  const click = await ana.aimAt(target);
  await Promise.all([ana.page.waitForEvent("load"), click()]);
  await click();
}

async function lockedOutWithMail(ana: Person, site: Site, path: string, subject: string) {
  await ana.guess(ANA, 2);
  await ana.page.request.post(path, { form: { email: ANA } });
  const mail = await site.mailbox.waitFor(subject);
  return { mail, link: new URL(linkIn(mail)).pathname };
}

async function makeToken(ana: Person, name: string) {
  await ana.submit("Make a token", { "Token name": name });
  return ana.page.getByLabel("Your new token").inputValue();
}

async function typeNote(ana: Person) {
  await ana.page.goto("/notifications");
  await ana.fill({ Subject: "Groceries", Note: "Eggs and flour" });
}

async function noteIsThere(ana: Person) {
  await expect(ana.field("Subject")).toHaveValue("Groceries");
  await expect(ana.field("Note")).toHaveValue("Eggs and flour");
}

test("the suite's browser has a back/forward cache", async ({ slowProxy, visit }) => {
  const ana = await visit(slowProxy.url, HOME);
  await ana.page.goto("/login");
  await ana.heading.evaluate((heading) => (heading.textContent = "Kept in memory"));
  await ana.follow("Create an account");
  await ana.go("goBack");
  await expect(ana.heading).toHaveText("Kept in memory");
});

for (const javaScriptEnabled of [true, false]) {
  test.describe(`with scripts ${javaScriptEnabled ? "on" : "off"}`, () => {
    test.use({ javaScriptEnabled, settings: { AUTH_LIMIT: "2/15m", EMAIL_LIMIT: "4/1h" } });

    test("a reset link is finished by a reload before its answer, and is dead to other browsers", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, OFFICE);
      const { link } = await lockedOutWithMail(ana, site, "/reset", "Reset your");
      await ana.page.goto(link);
      await ana.fill({ "New password": NEW_PASSWORD });
      await pressUnanswered(ana, slowProxy, "Set the password");
      await ana.pressReload();
      await expect(ana.main).toContainText("Your password is set");
      await ana.follow("Go to the home page");
      await ana.isSignedInAs(ANA);
      expect((await (await visit(slowProxy.url, OFFICE)).page.goto(link))!.status()).toBe(410);
    });

    test("an unlock link is finished by a reload before its answer", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, OFFICE);
      await ana.page.goto((await lockedOutWithMail(ana, site, "/unlock", "Unlock")).link);
      await pressUnanswered(ana, slowProxy, "Unlock this browser");
      await ana.pressReload();
      await expect(ana.main).toContainText("This browser is unlocked");
      await ana.follow("Go to sign-in");
      await ana.signIn(ANA);
    });

    test("a code works again after a reload before its answer, but only in that browser", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, OFFICE);
      const code = { "Code from the mail": codeIn((await lockedOutWithMail(ana, site, "/unlock", "Unlock")).mail) };
      slowProxy.isSlow = true;
      await ana.fill(code);
      await pressUnanswered(ana, slowProxy, "Unlock this browser");
      await ana.pressReload();
      await ana.submit("Unlock this browser", code);
      await ana.signIn(ANA);

      const other = await visit(slowProxy.url, OFFICE);
      await other.isLockedOut();
      expect((await other.submit("Unlock this browser", code)).status()).toBe(410);
    });

    test("Back after a way out says that it is done, and leads on", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, OFFICE);
      await ana.page.goto((await lockedOutWithMail(ana, site, "/unlock", "Unlock")).link);
      slowProxy.isSlow = true;
      await ana.submit("Unlock this browser");
      await ana.go("goBack");
      await expect(ana.heading).toHaveText("This is done");
      await ana.follow("Go to sign-in");

      await ana.follow("Forgot your password?");
      await ana.submit("Send the link");
      await ana.page.goto(new URL(linkIn(await site.mailbox.waitFor("Reset your"))).pathname);
      await ana.submit("Set the password", { "New password": NEW_PASSWORD });
      await ana.go("goBack");
      await expect(ana.heading).toHaveText("This is done");
      await ana.follow("Go to the home page");
      await ana.isSignedInAs(ANA);
    });

    test("the right password signs in on a form that Back has brought back after a sign-out", async ({ slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, HOME);
      slowProxy.isSlow = true;
      await ana.guess(ANA, 1);
      await ana.signIn(ANA);
      await ana.submit("Sign out");
      await ana.go("goBack");
      await ana.go("goBack");
      await ana.submit("Sign in", { Email: ANA, Password: PASSWORD });
      await ana.isSignedInAs(ANA);
    });

    test("no page shows a revoked token, and its name makes a new one that works", async ({ slowProxy, visit, request }) => {
      const ana = await visit(slowProxy.url, HOME);
      await ana.signIn(ANA);
      await ana.page.goto("/account");
      slowProxy.isSlow = true;
      const revoked = await makeToken(ana, "laptop");
      await ana.follow("Back to your account");
      await ana.follow("Revoke laptop");
      await ana.submit("Revoke the token");
      for (const heading of ["Account", "Account", "This token is no longer shown", "Account"]) {
        await ana.go("goBack");
        await expect(ana.heading).toHaveText(heading);
        await expect(ana.link("Revoke laptop")).toHaveCount(0);
      }

      const token = await makeToken(ana, "laptop");
      const me = (token: string) => request.get(`${slowProxy.url}/api/v1/me`, { headers: { authorization: `Bearer ${token}` } });
      expect([(await me(revoked)).status(), (await me(token)).status()]).toEqual([401, 200]);
    });

    test("the text of a draft and of a refused note is there after a reload, and after Back", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, HOME);
      await ana.signIn(ANA);
      await site.mailbox.waitFor("new browser");
      for (const subject of ["Two", "Three", "Four"]) await ana.sendNote(subject);
      slowProxy.isSlow = true;
      await typeNote(ana);
      await ana.follow("API");
      // A changed cookie empties the back/forward cache, so the browser must restore the fields.
      await ana.page.context().addCookies([{ name: "other", value: "1", url: slowProxy.url, httpOnly: true }]);
      await ana.go("goBack");
      await noteIsThere(ana);

      expect((await ana.submit("Send the note")).status()).toBe(429);
      await ana.page.reload();
      await noteIsThere(ana);
      await ana.follow("API");
      await ana.go("goBack");
      await noteIsThere(ana);
    });

    test("a second click that lands on the next page does nothing more", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, HOME);
      await ana.signIn(ANA);
      for (const name of ["laptop", "phone", "tablet"]) await ana.page.request.post("/account/tokens", { form: { name } });
      slowProxy.isSlow = true;
      const isDone = async (news: string) => {
        await expect(ana.main).toContainText(news);
        await expect(ana.main.getByRole("button")).toHaveCount(0);
      };

      await ana.page.goto("/account");
      await clickBeforeAndAfterTheLoad(ana, ana.link("Revoke phone"));
      await expect(ana.page.getByRole("heading", { level: 2 })).toHaveText("phone");
      await clickBeforeAndAfterTheLoad(ana, ana.button("Revoke the token"));
      await isDone("The token no longer works");

      for (const [button, news] of [["Send the note", "note is on its way"], ["Mail me an activity report", "report is on its way"]] as const) {
        await typeNote(ana);
        await clickBeforeAndAfterTheLoad(ana, ana.button(button));
        await isDone(news);
      }
      expect([site.count("api_tokens"), site.count(NOTES), site.count("outbox WHERE kind = 'report'")]).toEqual([2, 1, 1]);
    });

    test("a flood of anonymous posts stores nothing, and forms still act once", async ({ site, slowProxy, visit }) => {
      const stranger = await visit(slowProxy.url, OFFICE);
      await stranger.page.goto("/login");
      for (let once = 1; once <= 171; once++) {
        const form = { once, user: "nobody", body: "\u0001".repeat(43_000) };
        expect((await stranger.page.request.post("/notifications", { form })).status()).toBe(409);
      }
      expect(site.count("idempotency_keys")).toBe(0);

      const ana = await visit(slowProxy.url, OFFICE);
      await ana.signIn(ANA);
      slowProxy.isSlow = true;
      await typeNote(ana);
      await (await pressUnanswered(ana, slowProxy, "Send the note"))();
      await expect(ana.main).toContainText("note is on its way");
      expect(site.count(NOTES)).toBe(1);
    });

    for (const signal of ["SIGKILL", "SIGTERM"] as const) {
      test(`a note whose answer is lost to ${signal} is sent once`, async ({ site, slowProxy, visit }) => {
        const ana = await visit(slowProxy.url, HOME);
        await ana.signIn(ANA);
        slowProxy.isSlow = true;
        await typeNote(ana);
        const pressAgain = await pressUnanswered(ana, slowProxy, "Send the note");
        await site.firstInstance.end(signal);
        slowProxy.upstream = await site.addInstance();
        await pressAgain();
        await expect(ana.main).toContainText("note is on its way");
        expect(site.count(NOTES)).toBe(1);
      });
    }

    test("a note whose server is killed before it acts is sent by a reload", async ({ site, slowProxy, visit }) => {
      const ana = await visit(slowProxy.url, HOME);
      await ana.signIn(ANA);
      slowProxy.isSlow = true;
      await typeNote(ana);
      await ana.page.waitForLoadState("networkidle");
      site.firstInstance.signal("SIGSTOP");
      const kill = ana.page.waitForRequest("/notifications").then(() => site.firstInstance.end("SIGKILL"));
      expect((await ana.submit("Send the note")).status()).toBe(502);
      await kill;
      slowProxy.upstream = await site.addInstance();
      await ana.page.reload();
      await expect(ana.main).toContainText("note is on its way");
      expect(site.count(NOTES)).toBe(1);
    });
  });
}
