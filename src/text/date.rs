//! The date that a template may print. It has no time of day, so a prompt changes at most once a day.

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// From the weekday of 1970-01-01.
const WEEKDAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

/// Days since 1970-01-01, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date(u32);

fn month_lengths(year: u32) -> [u32; 12] {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    [31, 28 + u32::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
}

/// Every month from 1970 to 9999: its year, index and length.
fn months() -> impl Iterator<Item = (u32, usize, u32)> {
    (1970..10_000)
        .flat_map(|year| month_lengths(year).into_iter().enumerate().map(move |(month, days)| (year, month, days)))
}

impl Date {
    pub fn from_unix_seconds(seconds: u64) -> Self {
        Self((seconds / 86_400) as u32)
    }

    /// Reads YYYY-MM-DD.
    pub fn parse(text: &str) -> Option<Self> {
        let fields: Vec<u32> = text.split('-').map(|field| field.parse().ok()).collect::<Option<_>>()?;
        let &[year @ 1970..10_000, month @ 1..=12, day @ 1..=31] = &fields[..] else { return None };
        let earlier = months().take_while(|&(y, m, _)| (y, m + 1) < (year, month as usize));
        (day <= month_lengths(year)[month as usize - 1])
            .then(|| Self(earlier.map(|month| month.2).sum::<u32>() + day - 1))
    }

    /// As C's `strftime` at midnight; `None` for a directive that is not known here.
    pub fn format(self, pattern: &str) -> Option<String> {
        let mut day = self.0 + 1;
        let (year, month, _) = months().find(|&(_, _, length)| {
            let found = day <= length;
            day -= if found { 0 } else { length };
            found
        })?;
        let weekday = WEEKDAYS[self.0 as usize % 7];
        let (mut text, mut characters) = (String::new(), pattern.chars());
        while let Some(character) = characters.next() {
            if character != '%' {
                text.push(character);
                continue;
            }
            let (width, directive) = match characters.next()? {
                '-' => (1, characters.next()?),
                directive => (2, directive),
            };
            text += &match directive {
                'Y' => year.to_string(),
                'y' => format!("{:0width$}", year % 100),
                'm' => format!("{:0width$}", month + 1),
                'd' => format!("{day:0width$}"),
                'e' => format!("{day:width$}"),
                'H' | 'M' | 'S' => "0".repeat(width),
                'B' => MONTHS[month].to_owned(),
                'b' => MONTHS[month][..3].to_owned(),
                'A' => weekday.to_owned(),
                'a' => weekday[..3].to_owned(),
                '%' => "%".to_owned(),
                _ => return None,
            };
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_read_and_print_as_the_calendar_has_them() {
        let leap_day = Date::from_unix_seconds(1_709_251_199);
        assert_eq!(Date::parse("2024-02-29"), Some(leap_day));
        assert_eq!(
            leap_day.format("%A %d %B %Y, %a %-m/%y %b 100%%").unwrap(),
            "Thursday 29 February 2024, Thu 2/24 Feb 100%"
        );
        assert_eq!(Date::parse("2026-12-31").unwrap().format("%Y-%m-%d %H:%M").unwrap(), "2026-12-31 00:00");
        assert_eq!(["2023-02-29", "2024-13-01", "2024-01-00", "today"].map(Date::parse), [None; 4]);
        assert_eq!(leap_day.format("%Q"), None);
    }
}
