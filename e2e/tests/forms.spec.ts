import {
  ANA, BRUNO, HOME, NEW_PASSWORD, OFFICE, PASSWORD, codeIn, expect, linkIn, test, type Person, type Site,
} from "../support/fixtures";

/** One form: how to reach it, what to do, and how to tell that it acted exactly once. */
interface Form {
  open: (ana: Person, site: Site) => Promise<unknown>;
  fields?: Record<string, string>;
  button: string;
  shows: string;
  once: (ana: Person, site: Site) => unknown;
}

const member = (path: string) => async (ana: Person) => {
  await ana.signIn(ANA);
  await ana.page.goto(path);
};
const mailed = async (ana: Person, site: Site, path: string, subject: string, email = ANA) => {
  await ana.page.request.post(path, { form: { email } });
  return site.mailbox.waitFor(subject);
};
const link = (path: string, subject: string, email = ANA) => async (ana: Person, site: Site) =>
  ana.page.goto(linkIn(await mailed(ana, site, path, subject, email)));
const rows = (what: string, count: number) => (_: Person, site: Site) => expect(site.count(what)).toBe(count);
const outbox = (kind: string) => rows(`outbox WHERE kind = '${kind}'`, 1);
const askFor = (path: string, email: string): Form => ({
  open: (ana) => ana.page.goto(`/${path}`),
  fields: { Email: email },
  button: "Send the link",
  shows: "Check your mail",
  once: outbox(path),
});
const withToken = async (ana: Person) => {
  await member("/account")(ana);
  await ana.submit("Make a token", { "Token name": "laptop" });
};
const changePassword = { "Current password": PASSWORD, "New password": NEW_PASSWORD };

const FORMS: Record<string, Form> = {
  "sign-in": {
    open: (ana) => ana.page.goto("/login"),
    fields: { Email: ANA, Password: PASSWORD },
    button: "Sign in",
    shows: `signed in as ${ANA}`,
    once: rows("known_browsers", 1),
  },
  "a wrong password": {
    open: (ana) => ana.page.goto("/login"),
    fields: { Email: ANA, Password: "a guess" },
    button: "Sign in",
    shows: "is not right",
    once: async (ana) => expect(await (await ana.page.request.get("/")).text()).toContain("2 of 3 left"),
  },
  "the password that locks": {
    open: (ana) => ana.guess(ANA, 2),
    fields: { Password: "a guess" },
    button: "Sign in",
    shows: "Sign-in is paused",
    once: rows("locks", 1),
  },
  "the lock page's mail": { open: (ana) => ana.guess(ANA, 3), button: "Send the unlock mail", shows: "Check your mail", once: outbox("unlock") },
  "asking to sign up": askFor("signup", "eva@example.com"),
  "asking for a reset": askFor("reset", ANA),
  "asking for an unlock": askFor("unlock", ANA),
  "a sign-up link": {
    open: link("/signup", "Create your", "eva@example.com"),
    fields: { "New password": NEW_PASSWORD },
    button: "Create the account",
    shows: "signed in as eva@example.com",
    once: rows("sessions", 1),
  },
  "a reset link": {
    open: link("/reset", "Reset your"),
    fields: { "New password": NEW_PASSWORD },
    button: "Set the password",
    shows: `signed in as ${ANA}`,
    once: outbox("password_changed"),
  },
  "an unlock link": { open: link("/unlock", "Unlock"), button: "Unlock this browser", shows: "This browser is unlocked", once: rows("known_browsers", 1) },
  "an unlock code": {
    open: async (ana, site) => {
      const code = codeIn(await mailed(ana, site, "/unlock", "Unlock"));
      await ana.page.goto("/login");
      await ana.page.getByRole("link", { name: "Enter an unlock code" }).click();
      await ana.fill({ "Code from the mail": code });
    },
    button: "Unlock this browser",
    shows: "This browser is unlocked",
    once: rows("known_browsers", 1),
  },
  "a note": { open: member("/notifications"), fields: { Subject: "Hi" }, button: "Send the note", shows: "note is on its way", once: outbox("note") },
  "a refused note": { open: member("/notifications"), fields: { Note: "Typed" }, button: "Send the note", shows: "cannot be empty", once: rows("outbox WHERE kind = 'note'", 0) },
  "a report": { open: member("/notifications"), button: "Mail me an activity report", shows: "report is on its way", once: outbox("report") },
  "a token": { open: member("/account"), fields: { "Token name": "laptop" }, button: "Make a token", shows: "Your new token", once: rows("api_tokens", 1) },
  "a password change": { open: member("/account"), fields: changePassword, button: "Change the password", shows: "Your password is changed", once: outbox("password_changed") },
  "revoking a token": { open: withToken, button: "Revoke laptop", shows: "no longer works", once: rows("activity WHERE what LIKE 'Revoked%'", 1) },
  "revoking all tokens": {
    open: async (ana) => {
      await withToken(ana);
      await ana.submit("Change the password", changePassword);
      await expect(ana.main).toContainText("Your API tokens still work");
    },
    button: "Revoke all tokens",
    shows: "None of your API tokens",
    once: rows("api_tokens", 0),
  },
  "ending a session": {
    open: async (ana) => {
      await ana.signIn(ANA);
      await ana.page.context().clearCookies();
      await member("/account")(ana);
    },
    button: "End the session",
    shows: "That browser is signed out",
    once: rows("sessions", 1),
  },
  "signing out": { open: member("/account"), button: "Sign out", shows: "Forgot your password?", once: rows("sessions", 0) },
};

for (const javaScriptEnabled of [true, false]) {
  test.describe(`with scripts ${javaScriptEnabled ? "on" : "off"}`, () => {
    test.use({ javaScriptEnabled, settings: { AUTH_LIMIT: "3/15m" } });

    for (const [name, form] of Object.entries(FORMS)) {
      test(`${name} acts once, through a double click, a reload and Back`, async ({ site, visit }) => {
        const ana = await visit(site.url, HOME);
        await form.open(ana, site);
        await ana.fill(form.fields ?? {});
        await ana.clickTwice(form.button);
        await expect(ana.main).toContainText(form.shows);

        const posts: string[] = [];
        ana.page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
        await ana.page.reload();
        await expect(ana.main).toContainText(form.shows);
        for (const go of ["goBack", "goForward"] as const) {
          await ana.page[go]();
          await expect(ana.heading).toBeVisible();
        }
        expect(posts).toEqual([]);
        await form.once(ana, site);
      });
    }
  });
}

test("signing in returns to the page that was asked for, and a typed email follows its owner", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.goto("/notifications");
  await ana.tryPassword(ANA, "a guess");
  await expect(ana.alert).toBeFocused();
  for (const path of ["/reset", "/unlock", "/login"]) {
    await ana.page.goto(path);
    await expect(ana.field("Email")).toHaveValue(ANA);
  }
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
  await member("/notifications")(tab);
  await tab.page.request.post("/login", { form: { email: BRUNO, password: PASSWORD } });

  expect((await tab.submit("Send the note", { Subject: "Private", Note: "<b>For Ana</b>" })).status()).toBe(409);
  await expect(tab.alert).toContainText(`now signed in as ${BRUNO}`);
  await expect(tab.field("Note")).toHaveValue("<b>For Ana</b>");
  expect(site.count("outbox WHERE kind = 'note'")).toBe(0);
});

test("the current password is no new one", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await member("/account")(ana);
  await ana.submit("Change the password", { "Current password": PASSWORD, "New password": PASSWORD });
  await expect(ana.alert).toContainText("That is the current password");
  await expect(ana.field("New password")).toBeFocused();
});

test("a new token is whole on a phone, and its button copies it", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.setViewportSize({ width: 320, height: 640 });
  await ana.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await withToken(ana);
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
  await ana.page.route("/api/v1/policies", (route) => route.fulfill({ status: 502 }), { times: 1 });
  await call.click();
  await expect(ana.region("API")).toContainText("The server did not answer");
  await call.click();
  await expect(ana.region("API")).toContainText("99 of 100 left");
  await site.goDown();
  await call.click();
  await expect(ana.region("API")).toContainText("The server did not answer");
});
