//! Version constraints, as the CLIs read them when they check the lock file.

use semver::{BuildMetadata, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    /// `~>` with one or two numbers.
    SameMajor,
    /// `~>` with three numbers.
    SameMinor,
}

#[derive(Debug)]
struct Term {
    operator: Operator,
    bound: Version,
}

/// Terms that must all hold.
#[derive(Debug)]
pub struct Constraint(Vec<Term>);

impl Constraint {
    /// `None` for any spelling on which the CLIs or their versions could disagree.
    pub fn parse(text: &str) -> Option<Self> {
        let terms: Option<Vec<Term>> = text.split(',').map(Term::parse).collect();
        terms.map(Self)
    }

    /// A prerelease must also be named by some constraint of the configuration.
    pub fn allows(&self, version: &Version) -> bool {
        self.0.iter().all(|term| term.allows(version))
    }

    pub fn names(&self, version: &Version) -> bool {
        self.0.iter().any(|term| term.operator == Operator::Equal && term.bound == *version)
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (operator, bound) = text.split_at(text.find(|character: char| character.is_ascii_digit())?);
        let (numbers, suffix) = bound.split_at(bound.find(['-', '+']).unwrap_or(bound.len()));
        let given = numbers.split('.').count();
        let padding = ".0".repeat(3usize.checked_sub(given)?);
        let bound = Version::parse(&format!("{numbers}{padding}{suffix}")).ok()?;
        // The CLIs allow one space after the operator, and no more.
        let operator = match operator.strip_suffix(' ').unwrap_or(operator) {
            "" | "=" => Operator::Equal,
            "!=" => Operator::NotEqual,
            ">" => Operator::Above,
            ">=" => Operator::AtLeast,
            "<" => Operator::Below,
            "<=" => Operator::AtMost,
            "~>" if given == 3 => Operator::SameMinor,
            "~>" => Operator::SameMajor,
            _ => return None,
        };
        Some(Self { operator, bound })
    }

    fn allows(&self, version: &Version) -> bool {
        let bound = &self.bound;
        let order = version.cmp_precedence(bound);
        let plain = Version { build: BuildMetadata::EMPTY, ..version.clone() };
        match self.operator {
            // Only these two look at build metadata.
            Operator::Equal => version == bound,
            Operator::NotEqual => version != bound,
            Operator::Above => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Below => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::SameMajor => order.is_ge() && plain < Version::new(bound.major.saturating_add(1), 0, 0),
            Operator::SameMinor => order.is_ge() && plain < Version::new(bound.major, bound.minor.saturating_add(1), 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(constraint: &str, version: &str) -> Option<bool> {
        Some(Constraint::parse(constraint)?.allows(&version.parse().unwrap()))
    }

    #[test]
    fn constraints_mean_what_they_do_to_terraform() {
        for constraint in ["3.9.0", "= 3.9", "~> 3.1", "~> 3", "~>3.9.0", ">= 2, < 4", "!= 3.8.0", "> 3.9-beta1"] {
            assert_eq!(allows(constraint, "3.9.0"), Some(true), "{constraint}");
        }
        for constraint in ["3.8.0", "~> 4.0", "~> 3.8.0", ">= 2, < 3.9", "!= 3.9.0", "3.9.0-beta1", "3.9.0+a"] {
            assert_eq!(allows(constraint, "3.9.0"), Some(false), "{constraint}");
        }
        assert_eq!(allows("~> 3.1", "4.0.0-beta1"), Some(true));
    }

    #[test]
    fn a_doubtful_spelling_has_no_meaning() {
        for constraint in ["", "nonsense", "v3.9.0", ">=  3", "3.9.0.0", "3.x", "=> 3", "3.9.0,"] {
            assert_eq!(allows(constraint, "3.9.0"), None, "{constraint}");
        }
    }
}
