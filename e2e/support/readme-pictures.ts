import type { Locator } from "@playwright/test";
import type { Lab } from "./lab";
import { ANA } from "./site";

const MARGIN = 12;

/** Saves the README's three pictures in `folder`. The lab must have finished its comparison. */
export async function saveReadmePictures(lab: Lab, folder: string): Promise<void> {
  const { visitor } = lab;
  const { page } = visitor;
  /** Saves the page from the top of `first` to the bottom of `last`. */
  const save = async (name: string, first: Locator, last = first) => {
    await page.evaluate(() => {
      (document.activeElement as HTMLElement | null)?.blur();
      window.scrollTo(0, 0);
    });
    const top = (await first.boundingBox())!;
    const bottom = (await last.boundingBox())!;
    const height = bottom.y + bottom.height - top.y;
    const clip = { x: top.x - MARGIN, y: top.y - MARGIN, width: top.width + 2 * MARGIN, height: height + 2 * MARGIN };
    await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true, clip });
  };

  await page.setViewportSize({ width: 1280, height: 800 });
  await save("modes", visitor.region("Sign-in compared"));
  for (const name of ["Kill Redis", "Attack", "Restart A", "Attack", "Sign in"]) await lab.press(name);
  await save("lab", page.locator(".lab"));
  await lab.press("Start Redis");
  await visitor.guess(ANA, 10);
  await save("locked", visitor.heading, visitor.main.locator(".card").last());
}
