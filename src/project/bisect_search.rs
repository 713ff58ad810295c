//! The order in which `bisect` tests positions in the history.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestResult {
    Pass,
    Fail,
    /// These files can't be tested.
    Skip,
}

/// Returns the range from a passing position to a failing one, with only skipped positions between them.
///
/// Without `good_position` it steps back from `last_position` by doubling distances, because a test that is
/// newer than the history fails at old positions too.
pub fn search_positions(
    last_position: usize,
    good_position: Option<usize>,
    mut run_test: impl FnMut(usize) -> Result<TestResult>,
) -> Result<Range<usize>> {
    let create_error = |message: &str, hint| Err(Error::new(ErrorCode::NotFound, message, hint));
    match run_test(last_position)? {
        TestResult::Pass => {
            return create_error("The command passes now, so no turn broke it.", Hint::UseFailingCommand);
        }
        TestResult::Skip => {
            return create_error("The command skips the current files.", Hint::UseFailingCommand);
        }
        TestResult::Fail => {}
    }
    let (mut bad, mut skipped) = (last_position, BTreeSet::new());
    let mut distance = 1;
    let mut good = loop {
        let position = good_position.unwrap_or(last_position.saturating_sub(distance));
        match run_test(position)? {
            TestResult::Pass => break position,
            _ if good_position.is_some() => {
                return create_error(
                    "The command doesn't pass at the good checkpoint.",
                    Hint::UseOncePassingCommand,
                );
            }
            TestResult::Fail if position == 0 => {
                return create_error(
                    "The command already fails before the oldest turn.",
                    Hint::UseOncePassingCommand,
                );
            }
            TestResult::Fail => bad = position,
            TestResult::Skip => _ = skipped.insert(position),
        }
        distance *= 2;
        if position == 0 {
            match find_oldest_pass(bad, &mut skipped, &mut run_test)? {
                Some(position) => break position,
                None => {
                    return create_error(
                        "The command passes at no tested turn.",
                        Hint::UseOncePassingCommand,
                    );
                }
            }
        }
    };
    loop {
        let untested = (good + 1..bad).filter(|position| !skipped.contains(position));
        let Some(position) = untested.min_by_key(|position| position.abs_diff(good.midpoint(bad))) else {
            return Ok(good..bad);
        };
        match run_test(position)? {
            TestResult::Pass => good = position,
            TestResult::Fail => bad = position,
            TestResult::Skip => _ = skipped.insert(position),
        }
    }
}

/// For a history whose start was skipped: the oldest testable position before `bad`, if it passes.
fn find_oldest_pass(
    bad: usize,
    skipped: &mut BTreeSet<usize>,
    run_test: &mut impl FnMut(usize) -> Result<TestResult>,
) -> Result<Option<usize>> {
    for position in 0..bad {
        if !skipped.contains(&position) {
            match run_test(position)? {
                TestResult::Skip => _ = skipped.insert(position),
                result => return Ok((result == TestResult::Pass).then_some(position)),
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn result_brackets_the_first_failure_for_any_skipped_set() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let last_position = random.usize(1..40);
            let first_bad = random.usize(1..=last_position);
            let is_skipped: Vec<_> =
                (0..=last_position).map(|position| position < last_position && random.u8(..4) == 0).collect();
            let mut tested = BTreeSet::new();
            let range = search_positions(last_position, None, |position| {
                assert!(tested.insert(position), "position {position} was tested twice");
                Ok(match (is_skipped[position], position < first_bad) {
                    (true, _) => TestResult::Skip,
                    (_, true) => TestResult::Pass,
                    _ => TestResult::Fail,
                })
            });
            let last_pass = (0..first_bad).rfind(|&position| !is_skipped[position]);
            let first_fail = (first_bad..).find(|&position| !is_skipped[position]).unwrap();
            assert_eq!(range.ok(), last_pass.map(|last_pass| last_pass..first_fail));
        }
    }
}
