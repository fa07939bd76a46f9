//! Lets serde read and write the settings as the same text that they parse from and display as.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{Ladder, Outage, Rate, Store};

macro_rules! serde_as_text {
    ($setting:ty) => {
        impl Serialize for $setting {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $setting {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(Error::custom)
            }
        }
    };
}

serde_as_text!(Ladder);
serde_as_text!(Outage);
serde_as_text!(Rate);
serde_as_text!(Store);
