//! Finds a step that would be repeated for ever, since its condition reads only values that are never read again.

use offramp_sdk::flaws;

use crate::settings::{List, Step};

pub fn report(list: List, steps: &[Step]) {
    let key = |index| format!("{}[{index}]", list.key());
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.action().is_some()) {
        let Some(names) = step.until.as_ref().and_then(|until| until.reads_only_fields_of("kept")) else { continue };
        let earlier = &steps[..index];
        // A change ends every step before it, but one with a `when` may never be sent.
        let is_ended = |at: &usize| {
            !earlier[*at].is_repeated() || earlier[*at..].iter().any(|it| it.is_sent_once() && it.when.is_none())
        };
        let keeper = |name: &&str| earlier.iter().position(|it| it.keeps().any(|(kept, _)| kept == name));
        let keepers: Option<Vec<usize>> = names.iter().map(|name| keeper(name).filter(is_ended)).collect();
        if let Some([first, ..]) = keepers.as_deref() {
            let fix = match earlier[*first].is_repeated() {
                true => "move it below the change that ends it",
                false => "give it `once: false`, or its command `readOnly: true`",
            };
            let (step, keeper) = (key(index), key(*first));
            flaws::report(&format!(
                "settings.{step}.until reads only what {keeper} kept, and that step is not sent again, so the wait \
                 would never end; {fix}"
            ));
        }
    }
}
