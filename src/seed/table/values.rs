//! The ways in which a text can be a truth, a number or a date, and its spelling for Trino in each. No I/O.

use std::borrow::Cow;
use std::sync::LazyLock;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use regex::Regex;

use crate::stack::seed::{DateOrder, DecimalMark};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Boolean,
    Number(DecimalMark),
    Date(DateOrder),
}

pub const READINGS: [Reading; 6] = [
    Reading::Boolean,
    Reading::Number(DecimalMark::Point),
    Reading::Number(DecimalMark::Comma),
    Reading::Date(DateOrder::Ymd),
    Reading::Date(DateOrder::Dmy),
    Reading::Date(DateOrder::Mdy),
];

/// What a type needs in order to hold some values.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub whole_digits: usize,
    pub scale: usize,
    /// Not counting zeros, as in the 3.0 that programs write in a column of whole numbers that has gaps.
    pub has_fraction: bool,
    pub has_exponent: bool,
    pub has_groups: bool,
    /// As a number it would lose a leading zero or plus, so it is more likely an id or a phone's.
    pub is_code: bool,
    pub has_time: bool,
    pub has_zone: bool,
    pub lacks_zone: bool,
    pub has_short_year: bool,
    /// A date with dots, in which the day comes first unless the user says otherwise.
    pub has_dots: bool,
}

impl Shape {
    pub fn widen(&mut self, other: Self) {
        (self.whole_digits, self.scale) = (self.whole_digits.max(other.whole_digits), self.scale.max(other.scale));
        self.has_exponent |= other.has_exponent;
        self.has_fraction |= other.has_fraction;
        self.has_groups |= other.has_groups;
        self.is_code |= other.is_code;
        self.has_time |= other.has_time;
        self.has_zone |= other.has_zone;
        self.lacks_zone |= other.lacks_zone;
        self.has_short_year |= other.has_short_year;
    }
}

/// What programs write for a missing value. In a column of text, these stay text.
pub fn is_null_mark(text: &str) -> bool {
    text.len() <= 4
        && ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
            .iter()
            .any(|mark| text.eq_ignore_ascii_case(mark))
}

impl Reading {
    pub fn read(self, text: &str) -> Option<(Cow<'_, str>, Shape)> {
        match self {
            Self::Boolean => ["true", "false"]
                .into_iter()
                .find(|truth| text.eq_ignore_ascii_case(truth))
                .map(|truth| (truth.into(), Shape::default())),
            Self::Number(mark) => number(text, mark),
            Self::Date(order) => {
                let by_name = || date(&with_month_numbered(text).filter(|_| order == DateOrder::Ymd)?, order);
                date(text, order).or_else(by_name).map(|(text, shape)| (text.into(), shape))
            }
        }
    }

    /// Whether the text is written like a value of this kind, in this convention or another.
    pub fn resembles(self, text: &str) -> bool {
        match self {
            Self::Boolean => self.read(text).is_some(),
            Self::Number(_) => {
                [DecimalMark::Point, DecimalMark::Comma].iter().any(|mark| number(text, *mark).is_some())
                    && text.parse::<std::net::Ipv4Addr>().is_err()
            }
            Self::Date(_) => {
                DATE.captures(text)
                    .is_some_and(|parts| parts[1].len() == 4 || parts[3].len() == 4 || text.contains('/'))
                    || with_month_numbered(text).is_some()
            }
        }
    }

    /// The option under `csv:` that asks for it.
    pub fn option(self) -> String {
        match self {
            Self::Boolean => String::new(),
            Self::Number(mark) => format!("decimal: {mark:?}"),
            Self::Date(order) => format!("dates: {order:?}"),
        }
        .to_lowercase()
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Boolean => "true or false",
            Self::Number(_) => "a number",
            Self::Date(_) => "a date",
        }
    }

    pub fn sql_type(self, shape: &Shape) -> String {
        match (self, shape.whole_digits + shape.scale) {
            (Self::Boolean, _) => "boolean",
            (Self::Date(_), _) if shape.has_zone => "timestamp(6) with time zone",
            (Self::Date(_), _) if shape.has_time => "timestamp(6)",
            (Self::Date(_), _) => "date",
            (Self::Number(_), _) if shape.has_exponent => "double",
            (Self::Number(_), _) if !shape.has_fraction && shape.whole_digits <= 18 => "bigint",
            (Self::Number(_), ..=18) => return format!("decimal(18, {})", shape.scale),
            (Self::Number(_), ..=38) => return format!("decimal(38, {})", shape.scale),
            (Self::Number(_), _) => "varchar",
        }
        .to_owned()
    }
}

/// Whether a number, as `read` spells it, is within what a column of the type can hold.
pub fn is_in_range(spelt: &str, sql_type: &str) -> bool {
    let holds = |test: &dyn Fn(BigDecimal) -> bool| spelt.parse().map_or(true, test);
    let fits_bits = |bits: u32| {
        holds(&|number| {
            number.is_integer() && number.to_i64().is_some_and(|whole| matches!(whole >> (bits - 1), 0 | -1))
        })
    };
    let mut parts = sql_type.split(['(', ',', ')']).map(str::trim);
    match (
        parts.next().unwrap_or_default(),
        [(); 2].map(|()| parts.next().and_then(|digits| digits.parse::<i64>().ok())),
    ) {
        ("tinyint", _) => fits_bits(8),
        ("smallint", _) => fits_bits(16),
        ("int" | "integer", _) => fits_bits(32),
        ("bigint", _) => fits_bits(64),
        ("decimal", [Some(precision), scale]) => holds(&|number| {
            number.with_scale_round(scale.unwrap_or(0).min(38), RoundingMode::HalfUp).digits().cast_signed()
                <= precision
        }),
        _ => true,
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn number(text: &str, mark: DecimalMark) -> Option<(Cow<'_, str>, Shape)> {
    let (point, group) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
    let has_groups = !is_digits(whole);
    if has_groups {
        let mut groups = whole.split([group, '\'', '’', '\u{a0}', '\u{202f}']);
        let first = groups.next().filter(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))?;
        (is_digits(first) && groups.all(|group| group.len() == 3 && is_digits(group))).then_some(())?;
    }
    (is_digits(fraction) && whole.len() + fraction.len() > 0).then_some(())?;
    if !exponent.is_empty() {
        exponent[1..].parse::<i16>().ok().filter(|power| power.abs() < 300)?;
    }
    let shape = Shape {
        whole_digits: whole.bytes().filter(u8::is_ascii_digit).count(),
        scale: fraction.len(),
        has_exponent: !exponent.is_empty(),
        has_groups,
        has_fraction: fraction.bytes().any(|digit| digit != b'0'),
        is_code: (whole.len() > 1 && whole.starts_with('0')) || (text.starts_with('+') && whole.len() > 6),
        ..Shape::default()
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || (c == '.' && point == '.');
    if text.chars().all(is_plain) && !text.ends_with('.') {
        return Some((text.into(), shape));
    }
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    let digits = whole.replace(|c: char| !c.is_ascii_digit(), "");
    Some((format!("{sign}{digits}{}{fraction}{exponent}", if fraction.is_empty() { "" } else { "." }).into(), shape))
}

/// `13 Apr 2020`, `13-Apr-2020` or `April 13, 2020`, with the year first and whatever follows as it is.
fn with_month_numbered(text: &str) -> Option<String> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:([0-9]{1,2})[ -]([A-Za-z]{3,9})|([A-Za-z]{3,9}) ([0-9]{1,2})),?[ -]([0-9]{4}),?(.*)$")
            .expect("the pattern is fixed and valid")
    });
    const MONTHS: &str = "january february march april may june july august september october november december";
    let parts = NAMED.captures(text)?;
    let day = parts.get(1).or(parts.get(4))?.as_str();
    let name = parts.get(2).or(parts.get(3))?.as_str().to_lowercase();
    Some(format!(
        "{}-{}-{day}{}",
        &parts[5],
        MONTHS.split(' ').position(|month| month.starts_with(&name))? + 1,
        &parts[6]
    ))
}

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"(\d{1,2}):(\d\d)(?::(\d\d)(\.\d{1,9})?)? ?([AaPp][Mm])? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?";
    Regex::new(&format!(r"(?-u)^(\d{{1,4}})[-/.](\d{{1,2}})[-/.](\d{{1,4}})(?:[T ]{time})?$"))
        .expect("the pattern is fixed and valid")
});

fn date(text: &str, order: DateOrder) -> Option<(String, Shape)> {
    let parts = DATE.captures(text)?;
    let part = |group| parts.get(group).map_or("", |found| found.as_str());
    let [year, month, day] = match order {
        DateOrder::Ymd => [1, 2, 3],
        DateOrder::Dmy => [3, 2, 1],
        DateOrder::Mdy => [3, 1, 2],
    }
    .map(part);
    // With dots it would be a version.
    let has_short_year = year.len() == 2 && order != DateOrder::Ymd && text.contains('/');
    ((year.len() == 4 || has_short_year) && day.len() <= 2).then_some(())?;
    let date = jiff::civil::Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()?;
    let shape = Shape {
        has_time: !part(4).is_empty(),
        has_zone: !part(9).is_empty(),
        lacks_zone: part(9).is_empty(),
        has_short_year,
        has_dots: text[part(1).len()..].starts_with('.'),
        ..Shape::default()
    };
    if !shape.has_time {
        return Some((date.to_string(), shape));
    }
    let [hour, minute, second] = [4, 5, 6].map(|group| part(group).parse::<i8>().unwrap_or(0));
    let hour = match part(8).to_ascii_lowercase().as_str() {
        "" => hour,
        half => Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + if half == "pm" { 12 } else { 0 },
    };
    let zone = match part(9) {
        "" => String::new(),
        "Z" | "UTC" => " UTC".to_owned(),
        offset => format!(" {}:{:0>2}", &offset[..3], offset[3..].trim_start_matches(':')),
    };
    Some((format!("{date} {}{}{zone}", jiff::civil::Time::new(hour, minute, second, 0).ok()?, part(7)), shape))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn dates_are_respelt_and_checked() {
        let read = |text, order| Reading::Date(order).read(text).map(|(text, _)| text);
        assert_eq!(
            ["13-Apr-2020 6:05", "April 13, 2020, 06:05"].map(|text| read(text, DateOrder::Ymd).unwrap()),
            ["2020-04-13 06:05:00"; 2]
        );
        assert_eq!(read("4/1/2020 12:05 AM", DateOrder::Mdy).unwrap(), "2020-04-01 00:05:00");
        assert_eq!(read("2020-04-01T07:23:54.5+0530", DateOrder::Ymd).unwrap(), "2020-04-01 07:23:54.5 +05:30");
        assert_eq!([read("2021-02-29", DateOrder::Ymd), read("1.2.10", DateOrder::Dmy)], [None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_number_is_the_same_in_either_spelling(whole in 1..u64::MAX, fraction in "[0-9]{1,6}") {
            let english = format!("-{}.{fraction}", indicatif::HumanCount(whole));
            let german = english.replace('.', "x").replace(',', ".").replace('x', ",");
            prop_assert_eq!(number(&english, DecimalMark::Point).unwrap().0, format!("-{whole}.{fraction}"));
            prop_assert_eq!(number(&german, DecimalMark::Comma).unwrap().0, format!("-{whole}.{fraction}"));
        }

        #[test]
        fn a_type_holds_what_rust_says_it_does(whole in prop_oneof![-200..200i64, any::<i32>().prop_map(|n| i64::from(n) * 2)]) {
            let fits = |sql_type| is_in_range(&whole.to_string(), sql_type);
            prop_assert_eq!([fits("tinyint"), fits("integer")], [i8::try_from(whole).is_ok(), i32::try_from(whole).is_ok()]);
            prop_assert_eq!(fits("decimal(4, 2)"), whole.abs() < 100);
        }

        #[test]
        fn whatever_is_read_as_a_number_is_one(text in "[-+−0-9.,'eE ]{0,8}") {
            for (spelt, _) in [DecimalMark::Point, DecimalMark::Comma].into_iter().filter_map(|mark| number(&text, mark)) {
                prop_assert!(spelt.parse::<f64>().is_ok(), "{spelt}");
            }
        }
    }
}
