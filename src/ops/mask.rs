//! Keeps evident credentials, and pages of text, out of the commands and prompts that are recorded.

use regex_lite::Regex;

use crate::base::text;

const MAX_CHARS: usize = 400;

/// Each pattern has the words without which it cannot match, so that most text compiles none.
/// The first group is what stays.
const PATTERNS: [(&[&str], &str); 7] = [
    (&["-----begin"], r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]*"),
    (&["://"], r"(://[^\s/:@]*:)[^\s@/]+(@)"),
    (
        &["bearer ", "basic ", "authorization"],
        r"(?i)(authorization:\s*(?:bearer|basic|token)\s+|\bbearer\s+)[\w.~+/=-]{8,}",
    ),
    (
        &["pass", "pwd", "secret", "token", "key", "credential"],
        r#"(?i)((?:password|passwd|passphrase|_pwd|_pass|secret|token|credentials?|(?:api|access|secret|private|_)[_-]?key)["']?\s*[=:]\s*|--(?:password|passphrase|secret|token|api-?key)\s+|\bpassword is\s+)(?:"[^"]*"|'[^']*'|[^\s"'&;]+)"#,
    ),
    (&["curl "], r#"(\s(?:-u|--user)\s*["']?[^\s:]+:)[^\s"']+"#),
    (&["mysql", "sshpass"], r"(\b(?:mysql\w*\s(?:[^|;&]*\s)?-p|sshpass\s+-p\s*))\S+"),
    (
        &[
            "sk-",
            "k_live_",
            "k_test_",
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "github_pat_",
            "glpat-",
            "xox",
            "akia",
            "asia",
            "aiza",
            "npm_",
            "hf_",
            "pypi-",
            "eyj",
        ],
        r"()\b(?:(?:sk-|[sr]k_live_|[sr]k_test_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza|pypi-)[\w-]{16,}|(?:npm|hf)_[A-Za-z0-9]{24,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    ),
];

/// `text` as it may be recorded.
pub fn for_record(text: &str) -> String {
    // Cut loosely first, so that a credential across the final cut is still recognised whole.
    let mut text = text::shorten(text.trim(), 4 * MAX_CHARS);
    let lower = text.to_ascii_lowercase();
    for (_, pattern) in PATTERNS.iter().filter(|(words, _)| words.iter().any(|word| lower.contains(word))) {
        text = Regex::new(pattern).expect("the patterns are valid").replace_all(&text, "${1}***${2}").into_owned();
    }
    text::shorten(&text, MAX_CHARS)
}
