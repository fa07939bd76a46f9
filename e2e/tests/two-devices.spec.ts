import {
  ANA, HOME, HOME_PAGE, NEW_PASSWORD, OFFICE, PASSWORD, codeIn, expect, linkIn, test, type Mail, type Person,
} from "../support/fixtures";

const OTHER_PASSWORD = "a second thought about herons";

test.use({ settings: { AUTH_LIMIT: "3/15m" } });

async function lockOutAndAskForAReset(laptop: Person) {
  await laptop.guess(ANA, 3);
  await laptop.follow("Reset your password");
  await laptop.submit("Send the link");
}

async function finishReset(phone: Person, mail: Mail) {
  await phone.page.goto(linkIn(mail));
  await phone.submit("Set the password", { "New password": NEW_PASSWORD });
}

async function enterCode(laptop: Person, mail: Mail) {
  await laptop.submit("Unlock this browser", { "Code from the mail": codeIn(mail) });
}

for (const laptopWas of ["known", "new"]) {
  for (const order of ["after", "before"]) {
    test(`a reset on the phone lets a ${laptopWas} laptop in, by the mail's code entered ${order} it`, async ({ site, visit }) => {
      const [laptop, phone] = [await visit(site.url, OFFICE), await visit(site.url, HOME)];
      if (laptopWas === "known") {
        await laptop.signIn(ANA);
        await laptop.submit("Sign out");
      }
      await lockOutAndAskForAReset(laptop);
      const mail = await site.mailbox.waitFor("Reset your");

      if (order === "after") await finishReset(phone, mail);
      await enterCode(laptop, mail);
      if (order === "before") await finishReset(phone, mail);
      await expect(laptop.main).toContainText("This browser is unlocked");
      await laptop.signIn(ANA, NEW_PASSWORD);
      await laptop.goBackThrough("Sign in", "Reset your password");

      await phone.page.reload();
      await phone.isSignedInAs(ANA);
      await (await visit(site.url, OFFICE)).isLockedOut();
    });
  }
}

test("the browser that only asked for the reset stays locked", async ({ site, visit }) => {
  const stranger = await visit(site.url, OFFICE);
  await lockOutAndAskForAReset(stranger);
  await finishReset(await visit(site.url, HOME), await site.mailbox.waitFor("Reset your"));
  await stranger.goBackThrough("Reset your password", "Sign-in is paused");
  expect((await stranger.page.request.post("/login", { form: { email: ANA, password: NEW_PASSWORD } })).status()).toBe(429);
});

for (const { link, email, subject, finish } of [
  { link: "Forgot your password?", email: ANA, subject: "Reset your", finish: "Set the password" },
  { link: "Create an account", email: "eva@example.com", subject: "Create your", finish: "Create the account" },
]) {
  test(`"${link}" and its emailed link lead on to the bookmark`, async ({ site, visit }) => {
    const ana = await visit(site.url, HOME);
    await ana.page.goto("/notifications");
    await ana.follow(link);
    await ana.submit("Send the link", { Email: email });
    const fromTheMail = await ana.openTab();
    await fromTheMail.page.goto(linkIn(await site.mailbox.waitFor(subject)));
    await fromTheMail.submit(finish, { "New password": NEW_PASSWORD });
    await expect(fromTheMail.heading).toHaveText("Notifications");
    await fromTheMail.goBackThrough("This is done");
  });
}

test("an unlock link leads on to the bookmark, in that browser and for that sign-in only", async ({ site, visit }) => {
  const [laptop, phone] = [await visit(site.url, OFFICE), await visit(site.url, HOME)];
  await laptop.page.goto("/account");
  await laptop.guess(ANA, 3);
  await laptop.submit("Send the unlock mail");
  await laptop.submit("Send again");
  for (const [nth, person, heading] of [[1, phone, HOME_PAGE], [2, laptop, "Account"]] as const) {
    await person.page.goto(linkIn(await site.mailbox.waitFor("Unlock", nth)));
    await person.submit("Unlock this browser");
    await person.tryPassword(ANA, PASSWORD);
    await expect(person.heading).toHaveText(heading);
  }

  await laptop.submit("Sign out");
  await laptop.follow("Forgot your password?");
  await laptop.submit("Send the link", { Email: ANA });
  await finishReset(laptop, await site.mailbox.waitFor("Reset your"));
  await expect(laptop.heading).toHaveText(HOME_PAGE);
});

test("a second password for one reset link is told that the first was kept", async ({ site, slowProxy, visit }) => {
  const ana = await visit(slowProxy.url, HOME);
  await ana.page.request.post("/reset", { form: { email: ANA } });
  await ana.page.goto(new URL(linkIn(await site.mailbox.waitFor("Reset your"))).pathname);
  await ana.fill({ "New password": NEW_PASSWORD });
  const [deliverTheFirst] = await Promise.all([slowProxy.holdNextPost(), (await ana.aimAt(ana.button("Set the password")))()]);
  await ana.pressReload();
  await deliverTheFirst();

  await ana.submit("Set the password", { "New password": OTHER_PASSWORD });
  await expect(ana.main).toContainText("The first password that you sent was kept");
  await expect(ana.main).toContainText(`signed in as ${ANA}`);
  await ana.goBackThrough("This is done");
  await (await visit(site.url, HOME)).signIn(ANA, NEW_PASSWORD);
});

test("a second change of the password from one session is told that the first was kept", async ({ slowProxy, visit }) => {
  const ana = await visit(slowProxy.url, HOME);
  await ana.signIn(ANA);
  await ana.page.goto("/account");
  await ana.fill({ "Current password": PASSWORD, "New password": NEW_PASSWORD });
  const [deliverTheFirst] = await Promise.all([slowProxy.holdNextPost(), (await ana.aimAt(ana.button("Change the password")))()]);
  await ana.pressReload();
  await deliverTheFirst();

  await ana.submit("Change the password", { "Current password": PASSWORD, "New password": OTHER_PASSWORD });
  await expect(ana.main).toContainText("The first password that you sent was kept");
  await ana.signIn(ANA, NEW_PASSWORD);
});

test("the notice of an unlock does not say that anybody signed in", async ({ site, visit }) => {
  const ana = await visit(site.url, OFFICE);
  await ana.guess(ANA, 3);
  await ana.submit("Send the unlock mail");
  await enterCode(ana, await site.mailbox.waitFor("Unlock"));
  expect((await site.mailbox.waitFor("new browser")).subject).toBe("A new browser was unlocked for your Catraca account");
  await ana.goBackThrough("Check your mail");
});

test('"Check your mail" lets the owner correct the address, send again and enter the code', async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.goto("/reset");
  await ana.submit("Send the link", { Email: "anna@example.com" });
  await ana.follow("Correct the address");
  await expect(ana.field("Email")).toHaveValue("anna@example.com");
  await ana.submit("Send the link", { Email: ANA });

  const sendAgain = await ana.aimAt(ana.button("Send again"));
  await Promise.all([ana.page.waitForEvent("load"), sendAgain()]);
  await sendAgain();
  await expect(ana.main).toContainText(`If ${ANA} has an account, another link is on its way`);
  await expect(ana.button("Send again"), "a second click finds no button").toHaveCount(0);
  const second = await site.mailbox.waitFor("Reset your", 2);
  await ana.goBackThrough("Check your mail");
  expect(site.count("outbox WHERE kind = 'reset'")).toBe(2);
  await enterCode(ana, second);
  await expect(ana.main).toContainText("This browser is unlocked");
});

test("a password manager's address leads to the password form, by way of signing in", async ({ site, visit }) => {
  const ana = await visit(site.url, HOME);
  await ana.page.goto("/.well-known/change-password");
  await ana.tryPassword(ANA, PASSWORD);
  await expect(ana.field("Current password")).toBeVisible();
  await ana.page.goto("/.well-known/change-password");
  await expect(ana.field("Current password")).toBeVisible();
});
