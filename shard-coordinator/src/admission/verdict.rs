//! What a review comes to: a refusal, or admission with warnings.

use shoal_admission::Refusal;

/// The API server passes on 4096 characters of warnings, and past that cuts each at 256.
const MAX_WARNINGS: usize = 16;
const MAX_WARNING_CHARS: usize = 256;

/// The warnings of an admitted object, or why it is refused.
pub type Verdict = Result<Vec<String>, Refusal>;

/// Cuts warnings down to what the API server passes on. It drops one with a control character.
pub fn fit(mut warnings: Vec<String>) -> Vec<String> {
    if warnings.len() > MAX_WARNINGS {
        let left_out = warnings.drain(MAX_WARNINGS - 1..).count();
        warnings.push(format!("and {left_out} more warnings"));
    }
    let one_line = |warning: &String| {
        let kept = warning.chars().take(MAX_WARNING_CHARS);
        kept.map(|c| if c.is_control() { ' ' } else { c }).collect()
    };
    warnings.iter().map(one_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_cut_to_the_api_servers_limits_and_say_what_is_left_out() {
        let fitted = fit(vec!["é\n".repeat(500); 40]);
        assert_eq!(fitted[0], "é ".repeat(128));
        assert_eq!(fitted.last().unwrap(), "and 25 more warnings");
        assert!(fitted.concat().chars().count() <= 4096);
        assert_eq!(fit(vec!["short".into(); 16]), ["short"; 16]);
    }
}
