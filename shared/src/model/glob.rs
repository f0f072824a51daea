//! Go's file patterns, which differ from the shell's: `*` matches a leading dot, `**` is `*`, and `[^a]` negates.

/// For one part of a path.
pub fn matches(pattern: &str, name: &str) -> bool {
    let pattern: Vec<char> = pattern.chars().collect();
    let mut pattern = &pattern[..];
    let name: Vec<char> = name.chars().collect();
    let mut at = 0;
    // What follows the last star, and where in the name it was last tried.
    let mut retry = None;
    loop {
        if let ['*', rest @ ..] = pattern {
            (pattern, retry) = (rest, Some((rest, at)));
        } else if at == name.len() {
            return pattern.is_empty();
        } else if let Some(rest) = step(pattern, name[at]) {
            (pattern, at) = (rest, at + 1);
        } else if let Some((rest, tried)) = retry {
            (pattern, at, retry) = (rest, tried + 1, Some((rest, tried + 1)));
        } else {
            return false;
        }
    }
}

/// The rest of the pattern, if its first term matches `letter`.
fn step(pattern: &[char], letter: char) -> Option<&[char]> {
    match pattern {
        [] => None,
        ['?', rest @ ..] => Some(rest),
        ['[', '^', class @ ..] => in_class(class, letter).and_then(|(inside, rest)| (!inside).then_some(rest)),
        ['[', class @ ..] => in_class(class, letter).and_then(|(inside, rest)| inside.then_some(rest)),
        ['\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == letter).then_some(rest),
    }
}

fn in_class(mut class: &[char], letter: char) -> Option<(bool, &[char])> {
    let mut inside = false;
    loop {
        let (range, rest) = match class {
            [] => return None,
            [']', rest @ ..] => return Some((inside, rest)),
            [low, '-', high, rest @ ..] => (*low..=*high, rest),
            ['\\', single, rest @ ..] | [single, rest @ ..] => (*single..=*single, rest),
        };
        inside |= range.contains(&letter);
        class = rest;
    }
}
