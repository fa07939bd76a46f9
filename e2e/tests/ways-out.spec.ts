import { ANA, NEW_PASSWORD, OFFICE, codeIn, expect, linkIn, test, type Person, type Site } from "../support/fixtures";

/** Each starts on the lock page, and ends signed in. */
const WAYS_OUT: Record<string, (ana: Person, site: Site) => Promise<void>> = {
  "the unlock link": async (ana, site) => {
    await ana.submit("Send the unlock mail");
    await ana.page.goto(linkIn(await site.mailbox.waitFor("Unlock")));
    await ana.submit("Unlock this browser");
    await ana.signIn(ANA);
  },
  "the code": async (ana, site) => {
    await ana.submit("Send the unlock mail");
    const code = codeIn(await site.mailbox.waitFor("Unlock"));
    await ana.isLockedOut();
    await ana.submit("Unlock this browser", { "Code from the mail": code.toLowerCase() });
    await ana.signIn(ANA);
  },
  "a reset": async (ana, site) => {
    await ana.page.getByRole("link", { name: "Reset your password" }).click();
    await ana.submit("Send the link", { Email: ANA });
    await ana.page.goto(linkIn(await site.mailbox.waitFor("Reset your")));
    await ana.submit("Set the password", { "New password": NEW_PASSWORD });
    await ana.isSignedInAs(ANA);
  },
};

for (const [way, getBackIn] of Object.entries(WAYS_OUT)) {
  for (const redis of ["up", "dead"]) {
    test(`a locked-out owner gets back in by ${way}, with Redis ${redis}`, async ({ site, visit }) => {
      const ana = await visit(site.url, OFFICE);
      await ana.guess(ANA, 10);
      if (redis === "dead") await site.redis.kill();

      const start = Date.now();
      await getBackIn(ana, site);
      console.log(`back in by ${way}, with Redis ${redis}, after ${Date.now() - start} ms`);
      await (await visit(site.url, OFFICE)).isLockedOut();
    });
  }
}

test("each way out works over HTTPS through nginx, on Secure cookies", async ({ site, visit }) => {
  const url = await site.addHttps();
  // The first instance would mail links to its own address.
  await site.firstInstance.end("SIGKILL");
  const stranger = await visit(url, OFFICE);
  await stranger.guess(ANA, 10);
  for (const getBackIn of Object.values(WAYS_OUT)) {
    site.mailbox.clear();
    const ana = await visit(url, OFFICE);
    await ana.isLockedOut();
    await ana.fill({ Email: ANA });
    await getBackIn(ana, site);
    const cookies = await ana.page.context().cookies();
    expect(cookies.map(({ name, secure }) => [name, secure]).sort()).toEqual(
      ["browser", "forms", "news", "session"].map((name) => [`__Host-catraca_${name}`, true]),
    );
  }
  await stranger.isLockedOut();
});

test.describe("with scripts off", () => {
  test.use({ javaScriptEnabled: false });

  test("the way out works by keyboard alone", async ({ site, visit }) => {
    const ana = await visit(site.url, OFFICE);
    await ana.guess(ANA, 10);
    const tabTo = async (label: string) => {
      for (let n = 0; n < 15 && !(await ana.field(label).and(ana.page.locator(":focus")).count()); n++) {
        await ana.page.keyboard.press("Tab");
      }
      await expect(ana.field(label)).toBeFocused();
    };

    await tabTo("Email");
    await ana.page.keyboard.press("Enter");
    await expect(ana.heading).toHaveText("Check your mail");
    await tabTo("Code from the mail");
    await ana.page.keyboard.type(`${codeIn(await site.mailbox.waitFor("Unlock"))}\n`);
    await expect(ana.page.getByRole("status")).toContainText("This browser is unlocked");
  });
});
