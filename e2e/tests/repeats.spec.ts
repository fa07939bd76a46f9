import {
  ANA, HOME, NEW_PASSWORD, PASSWORD, codeIn, expect, linkIn, test, type Person, type Site,
} from "../support/fixtures";

/** One form: how to reach it, what to do, and how to tell that it acted exactly once. */
interface Form {
  open: (ana: Person, site: Site) => Promise<unknown>;
  fields?: Record<string, string>;
  button: string;
  shows: string;
  /** A refusal is the answer to the post itself, so a reload posts again. */
  isRefused?: true;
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
  ana.page.goto(new URL(linkIn(await mailed(ana, site, path, subject, email))).pathname);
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
  await ana.follow("Back to your account");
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
    once: rows("catraca_rate_locks", 1),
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
  "a refused note": { open: member("/notifications"), fields: { Note: "Typed" }, button: "Send the note", shows: "cannot be empty", isRefused: true, once: rows("outbox WHERE kind = 'note'", 0) },
  "a report": { open: member("/notifications"), button: "Mail me an activity report", shows: "report is on its way", once: outbox("report") },
  "a token": { open: member("/account"), fields: { "Token name": "laptop" }, button: "Make a token", shows: "Your new token", once: rows("api_tokens", 1) },
  "a password change": { open: member("/account"), fields: changePassword, button: "Change the password", shows: "Your password is changed", once: outbox("password_changed") },
  "revoking a token": {
    open: async (ana) => {
      await withToken(ana);
      await ana.follow("Revoke laptop");
    },
    button: "Revoke the token",
    shows: "no longer works",
    once: rows("activity WHERE what LIKE 'Revoked%'", 1),
  },
  "revoking all tokens": {
    open: async (ana) => {
      await withToken(ana);
      await ana.submit("Change the password", changePassword);
      await expect(ana.main).toContainText("Your API tokens still work");
      await ana.follow("Revoke all tokens");
    },
    button: "Revoke all tokens",
    shows: "Your API tokens were revoked",
    once: rows("api_tokens", 0),
  },
  "ending a session": {
    open: async (ana) => {
      await ana.signIn(ANA);
      await ana.page.context().clearCookies();
      await member("/account")(ana);
      await ana.follow("End the session");
      await expect(ana.main).toContainText(`at ${HOME}`);
    },
    button: "End the session",
    shows: "That browser was signed out",
    once: rows("sessions", 1),
  },
  "signing out": { open: member("/account"), button: "Sign out", shows: "Forgot your password?", once: rows("sessions", 0) },
};

for (const javaScriptEnabled of [true, false]) {
  test.describe(`with scripts ${javaScriptEnabled ? "on" : "off"}`, () => {
    test.use({ javaScriptEnabled, settings: { AUTH_LIMIT: "3/15m" } });

    for (const [name, form] of Object.entries(FORMS)) {
      test(`${name} acts once, through a double click, a reload and Back`, async ({ site, slowProxy, visit }) => {
        const ana = await visit(slowProxy.url, HOME);
        await form.open(ana, site);
        await ana.fill(form.fields ?? {});
        slowProxy.isSlow = true;
        const click = await ana.aimAt(ana.button(form.button));
        await Promise.all([slowProxy.holdNextAnswer(), click()]);
        await click();
        await expect(ana.main).toContainText(form.shows);

        const posts: string[] = [];
        ana.page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
        await ana.page.reload();
        await expect(ana.main).toContainText(form.shows);
        await ana.go("goBack");
        await ana.go("goForward");
        expect(posts.length > 0, "whether it was posted again").toBe(form.isRefused ?? false);
        await form.once(ana, site);
      });
    }
  });
}
