//! Orders things that need each other by name.

use std::collections::BTreeMap;

/// What each needs. A name that is not a key is taken to be there already.
pub type Needs<'a> = BTreeMap<&'a str, &'a [String]>;

/// Each after those that it needs, and then those that can never start because their needs go in a circle.
pub fn in_order<'a>(needs: &Needs<'a>) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut ordered = Vec::new();
    let mut waiting = needs.clone();
    loop {
        let ready = waiting.iter().filter(|(_, needs)| needs.iter().all(|need| !waiting.contains_key(need.as_str())));
        let ready: Vec<&str> = ready.map(|(name, _)| *name).collect();
        if ready.is_empty() {
            return (ordered, waiting.into_keys().collect());
        }
        waiting.retain(|name, _| !ready.contains(name));
        ordered.extend(ready);
    }
}

/// Some that each need the next, ending with the first again.
pub fn cycle<'a>(needs: &Needs<'a>) -> Option<Vec<&'a str>> {
    let blocked = in_order(needs).1;
    let mut walk = Vec::new();
    let mut next = *blocked.first()?;
    while !walk.contains(&next) {
        walk.push(next);
        next = needs[next].iter().find(|need| blocked.contains(&need.as_str()))?;
    }
    Some(walk.into_iter().skip_while(|name| *name != next).chain([next]).collect())
}
