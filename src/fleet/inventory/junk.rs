//! What a spreadsheet leaves in a cell in place of its value.

pub(super) const AS_TEXT: &str = "format the column as text in the spreadsheet, and enter the value again";
/// "Not available" is the one error that has no `!` or `?`, and each language has its own.
const NOT_AVAILABLE: [&str; 8] = ["N/A", "NV", "N/D", "N/B", "N/V", "I/T", "Н/Д", "GETTING_DATA"];

#[derive(Clone, Copy)]
pub(super) enum Junk {
    Error,
    Formula,
    Rounded,
}

impl Junk {
    pub fn of(cell: &str) -> Option<Self> {
        if is_error(cell) || is_overflow(cell) {
            Some(Self::Error)
        } else if is_formula(cell) {
            Some(Self::Formula)
        } else {
            is_rounded(cell).then_some(Self::Rounded)
        }
    }

    pub fn what(self) -> &'static str {
        match self {
            Self::Error => "a spreadsheet's error, such as #N/A or #REF!",
            Self::Formula => "a formula, and not its result",
            Self::Rounded => "a number that a spreadsheet has rounded",
        }
    }

    pub fn cure(self) -> &'static str {
        match self {
            Self::Error => "mend the formula or clear the cell, and save the sheet again",
            Self::Formula => "save the sheet with values in place of formulas",
            Self::Rounded => AS_TEXT,
        }
    }
}

pub(super) fn is_error(cell: &str) -> bool {
    if let Some(number) = cell.strip_prefix("Err:") {
        return number.parse::<u16>().is_ok();
    }
    let Some(name) = cell.strip_prefix('#') else { return false };
    let is_word =
        |word: &str| word.len() > 1 && word.chars().all(|letter| letter.is_uppercase() || "/0¡¿._".contains(letter));
    NOT_AVAILABLE.contains(&name) || name.strip_suffix(['!', '?']).is_some_and(is_word)
}

/// A number that is too wide for its column is shown, and sometimes saved, as `#####`.
fn is_overflow(cell: &str) -> bool {
    cell.len() > 2 && cell.bytes().all(|byte| byte == b'#')
}

fn is_formula(cell: &str) -> bool {
    let opens_an_expression = |letter: char| letter.is_alphanumeric() || "\"'$(+-".contains(letter);
    cell.strip_prefix('=').is_some_and(|rest| rest.starts_with(opens_an_expression))
}

pub(super) fn is_rounded(cell: &str) -> bool {
    (cell.contains("E+") || cell.contains("e+")) && cell.replace(',', ".").parse::<f64>().is_ok()
}
