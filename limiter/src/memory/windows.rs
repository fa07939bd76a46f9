use super::Table;
use crate::{
    StoreError,
    clock::Millis,
    rules::{Op, Reading, Rules, Window},
};

/// The windows of a limiter that has no Redis.
pub(crate) type Windows = Table<Window>;

impl Windows {
    pub fn step(
        &mut self,
        id: &str,
        rules: &Rules,
        op: Op,
        now: Millis,
    ) -> Result<Reading, StoreError> {
        if let Some(window) = self.get_mut(id) {
            window.step(rules, op, now);
            return Ok(window.read(rules, op, now));
        }
        let mut window = Window::default();
        window.step(rules, op, now);
        if window.ends > now && !self.insert(id, window, now, |window| window.ends) {
            return Err(StoreError::MemoryFull);
        }
        Ok(window.read(rules, op, now))
    }
}
