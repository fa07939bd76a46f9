import { ANA, BRUNO, HOME, OFFICE, PASSWORD, codeIn, expect, test } from "../support/fixtures";

test.use({ settings: { AUTH_LIMIT: "2/15m" } });

test("each tab returns to its own page, even by way of a lock, and brings no old news", async ({ site, visit }) => {
  const first = await visit(site.url, HOME);
  const second = await first.openTab();
  await first.page.goto("/notifications");
  await second.page.goto("/account?done=password");

  await first.guess(ANA, 2);
  await expect(first.link("try again")).toHaveAttribute("href", "/login?next=%2Fnotifications");
  await first.submit("Send the unlock mail");
  await first.submit("Unlock this browser", { "Code from the mail": codeIn(await site.mailbox.waitFor("Unlock")) });
  await first.tryPassword(ANA, PASSWORD);
  await expect(first.heading).toHaveText("Notifications");

  await second.tryPassword(ANA, PASSWORD);
  await expect(second.heading).toHaveText("Account");
});

test("each tab names the address that it asked a link for", async ({ site, visit }) => {
  const first = await visit(site.url, HOME);
  for (const [tab, Email] of [[first, "ana+1@example.com"], [await first.openTab(), BRUNO]] as const) {
    await tab.page.goto("/reset");
    await tab.submit("Send the link", { Email });
  }
  await first.page.reload();
  await expect(first.main).toContainText("If ana+1@example.com has an account");
});

test("the tabs of one user neither spend the next user's budget nor sign them out", async ({ site, visit }) => {
  const home = await visit(site.url, HOME);
  await home.signIn(ANA);
  const error = await home.openTab();
  await error.page.goto("/nowhere");
  await expect(error.button("Sign out")).toHaveCount(0);

  await error.signIn(BRUNO);
  expect(site.count("sessions"), "the first user's session has ended").toBe(1);
  await home.button("Make a call").click();
  await expect(home.region("API")).toContainText("No call was made");
  await home.page.reload();
  await expect(home.region("API")).toContainText("100 of 100 left");
});

test("a known browser can correct its email at a locked address, and its own lock page does not loop", async ({ site, visit }) => {
  const ana = await visit(site.url, OFFICE);
  await ana.signIn(ANA);
  await ana.submit("Sign out");
  await (await visit(site.url, OFFICE)).guess(BRUNO, 2);

  expect((await ana.tryPassword("anna@example.com", PASSWORD)).status()).toBe(429);
  await ana.follow("Correct the email");
  await expect(ana.field("Email")).toHaveValue("anna@example.com");
  await ana.signIn(ANA);

  await ana.guess(ANA, 2);
  await expect(ana.main).toContainText("from this browser");
  await expect(ana.link("Use another account")).toHaveCount(0);
});
