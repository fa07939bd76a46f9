//! Workers that share a vendor's 50 calls a second.
//!
//! Set `REDIS_URL`, and start it up to three times.

use std::{error::Error, num::NonZeroU32, time::Duration};

use limiter::{Builder, ConfigError, Key, Limiter, Outage, Policy, Quota, Refusal};

/// A smooth rate lets its burst through on top of the rate, so in one second this allows 44 + 3 calls.
///
/// If Redis goes down, each worker keeps to its part. A second in which Redis goes down or comes back
/// can have one more burst, which makes 50.
pub fn vendor_quota(builder: Builder, workers: NonZeroU32) -> Result<Quota, ConfigError> {
    let policy = Policy::new("vendor", "44/1s burst 3".parse()?, Outage::Share);
    builder.instances(workers).start()?.quota(policy)
}

pub async fn work(vendor: &Quota, jobs: u32, mut call: impl FnMut(u32)) -> Result<(), Refusal> {
    let account = Key::new("our-account");
    for job in 0..jobs {
        vendor.claim(&account).wait(Duration::from_secs(60)).await?;
        call(job);
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let builder = match std::env::var("REDIS_URL") {
        Ok(url) => Limiter::builder().redis(url),
        Err(_) => Limiter::builder(),
    };
    let vendor = vendor_quota(builder, 3.try_into()?)?;
    Ok(work(&vendor, 200, |job| println!("called the vendor for job {job}")).await?)
}
