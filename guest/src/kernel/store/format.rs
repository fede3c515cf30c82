//! The version of a scope's rows, and the steps that bring older rows up to it.

use super::Store;
use crate::api::error::{Result, refuse};

/// Written with a scope's first rows.
pub const KEY: &str = "format";

/// Step `n`, counted from 1, rewrites rows of version `n` as version `n + 1`. A released step never changes.
const MIGRATIONS: &[Migration<Store>] = &[];

pub const VERSION: u32 = MIGRATIONS.len() as u32 + 1;

type Migration<T> = fn(&mut T) -> Result<()>;

/// All the steps are one commit, so a crash leaves the old version whole.
pub fn bring_up_to_date(store: &mut Store) -> Result<()> {
    let Some(found) = store.get::<u32>(KEY)?.filter(|found| **found != VERSION) else { return Ok(()) };
    migrate(store, *found, MIGRATIONS)?;
    store.put(KEY.into(), VERSION);
    store.commit()
}

fn migrate<T>(rows: &mut T, found: u32, migrations: &[Migration<T>]) -> Result<()> {
    let Some(done) = found.checked_sub(1) else { refuse!(StoreDamaged, "the stored value {KEY} is 0") };
    let Some(left) = migrations.get(done as usize..) else {
        let known = migrations.len() + 1;
        refuse!(Unavailable, "the store has format version {found}, and this pbot reads up to {known}; upgrade pbot")
    };
    left.iter().try_for_each(|step| step(rows))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fmt::Write;

    #[test]
    fn only_the_missing_steps_run_in_order_and_none_on_a_newer_store() {
        let steps: &[Migration<String>] = &[
            |rows| write!(rows, "to 2;").map_err(|_| unreachable!()),
            |rows| write!(rows, "to 3;").map_err(|_| unreachable!()),
        ];
        for (found, opens, ran) in
            [(0, false, ""), (1, true, "to 2;to 3;"), (2, true, "to 3;"), (3, true, ""), (4, false, "")]
        {
            let mut rows = String::new();
            assert_eq!((migrate(&mut rows, found, steps).is_ok(), rows.as_str()), (opens, ran));
        }
    }
}
