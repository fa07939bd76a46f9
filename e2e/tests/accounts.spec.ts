import { ANA, BRUNO, HOME, NEW_PASSWORD, OFFICE, PASSWORD, expect, linkIn, repeat, test } from "../support/fixtures";

test("a new person signs up, signs in, makes a token, uses it and revokes it", async ({ site, visit, request }) => {
  const eva = await visit(site.url, HOME);
  await eva.page.goto("/login");
  await eva.page.getByRole("link", { name: "Create an account" }).click();
  await eva.submit("Send the link", { Email: "Eva@Example.com" });
  const link = linkIn(await site.mailbox.waitFor("Create your"));

  const scanner = await visit(site.url);
  await scanner.page.goto(link, { waitUntil: "networkidle" });

  await eva.page.goto(link);
  await eva.submit("Create the account", { "New password": "passwordpassword" });
  await expect(eva.alert).toContainText("easy to guess");
  await expect(eva.field("New password")).toBeFocused();
  await eva.submit("Create the account", { "New password": NEW_PASSWORD });
  await eva.isSignedInAs("eva@example.com");

  await scanner.submit("Create the account", { "New password": PASSWORD });
  await expect(scanner.heading).toHaveText("This link no longer works");

  await eva.submit("Sign out");
  await eva.signIn("eva@example.com", NEW_PASSWORD);
  await eva.page.getByRole("link", { name: "Account" }).click();
  await eva.submit("Make a token", { "Token name": "laptop" });
  const headers = { authorization: `Bearer ${await eva.page.getByLabel("Your new token").inputValue()}` };
  const me = () => request.get(`${site.url}/api/v1/me`, { headers });
  expect(await (await me()).json()).toMatchObject({ email: "eva@example.com" });
  await eva.follow("Back to your account");
  await eva.follow("Revoke laptop");
  await eva.submit("Revoke the token");
  expect((await me()).status()).toBe(401);
});

test("a colleague's known browser signs in from a locked address", async ({ site, visit }) => {
  const bruno = await visit(site.url, OFFICE);
  await bruno.signIn(BRUNO);
  await bruno.submit("Sign out");
  await (await visit(site.url, OFFICE)).guess(ANA, 10);

  await bruno.page.reload();
  await bruno.signIn(BRUNO);
  await (await visit(site.url, OFFICE)).isLockedOut();
});

test("a stolen cookie gives its own ten guesses, on that account alone", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.signIn(ANA);
  const cookies = await ana.page.context().cookies();
  const thief = await visit(site.url, OFFICE);
  await thief.guess("nobody@example.com", 10);
  await thief.page.context().addCookies(cookies.filter((cookie) => cookie.name === "catraca_browser"));

  expect((await thief.tryPassword(BRUNO, PASSWORD)).status()).toBe(429);
  expect(await thief.guess(ANA, 10)).toEqual([...repeat(401, 9), 429]);
  await expect(thief.main).toContainText("from this browser");
  await thief.isLockedOut();
});

test("guesses from 40 addresses lock a real and an invented email alike, but not the owner", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.signIn(ANA);
  await ana.submit("Sign out");

  const botnet = await visit(site.url);
  const lockPages = [];
  for (const email of [ANA, "nobody@example.com"]) {
    const statuses = [];
    for (let n = 1; n <= 40; n++) {
      await botnet.page.setExtraHTTPHeaders({ "x-forwarded-for": `192.0.2.${n}` });
      statuses.push(...(await botnet.guess(email, 1)));
    }
    expect(statuses).toEqual([...repeat(401, 29), ...repeat(429, 11)]);
    await expect(botnet.page.getByRole("timer")).toBeVisible();
    lockPages.push((await botnet.main.innerText()).replaceAll(/\d+/g, "N"));
  }
  expect(lockPages[0]).toBe(lockPages[1]);
  await ana.signIn(ANA);
  await site.mailbox.waitFor("was paused");
});

test.describe("with a short mail window", () => {
  test.use({ settings: { EMAIL_LIMIT: "5/45s" } });

  test("a stranger who spends the mail quota stops neither a reset nor a notice", async ({ site, visit }) => {
    const stranger = await visit(site.url, OFFICE);
    for (let n = 1; n <= 7; n++) {
      await stranger.page.goto("/reset");
      await stranger.submit("Send the link", { Email: ANA });
    }
    const first = await site.mailbox.waitFor("Reset your");

    const ana = await visit(site.url, HOME);
    await ana.page.goto(linkIn(first));
    await ana.submit("Set the password", { "New password": NEW_PASSWORD });
    await ana.isSignedInAs(ANA);
    await expect(async () => {
      await ana.page.goto("/notifications");
      const notice = ana.page.getByRole("listitem").filter({ hasText: "password was changed" });
      expect(await notice.innerText()).toContain("waiting");
    }).toPass({ timeout: 30_000 });
    expect(site.mailbox.about("")).toHaveLength(5);

    expect((await site.mailbox.waitFor("password was changed", 1, 90_000)).text).toContain(HOME);
  });
});
