//! A comparison as text. The tables are Markdown, to be pasted into a bug report.

use super::Comparison;
use std::fmt::{self, Display, Formatter};

/// Rounded down, so that 1.000 means all.
fn share(value: Option<f64>) -> String {
    value.map_or("n/a".to_owned(), |share| format!("{:.3}", (share * 1000.0 + 1e-9).floor() / 1000.0))
}

/// Only a true 0 prints as 0.
fn delta(value: Option<f64>) -> String {
    match value {
        None => "n/a".to_owned(),
        Some(0.0) => "0".to_owned(),
        Some(small) if small < 1e-3 => format!("{small:.1e}"),
        Some(delta) => format!("{delta:.3}"),
    }
}

fn write_table<const N: usize>(
    out: &mut Formatter<'_>,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let mut rows: Vec<_> = [titles.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    for row in rows {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "| {cell:width$} "))?;
        writeln!(out, "|")?;
    }
    writeln!(out)
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let routes = self.routes.iter().map(|route| {
            let identical = route.identical.map_or("n/a", |identical| if identical { "yes" } else { "NO" });
            [
                route.label.clone(),
                route.repeats.to_string(),
                identical.to_owned(),
                delta(route.max_delta),
                route.tokens.to_string(),
            ]
        });
        write_table(out, ["route", "repeats", "bitwise identical", "max abs Δlogp", "tokens"], routes)?;

        let pairs = self.pairs.iter().map(|pair| {
            let metrics = &pair.metrics;
            let places =
                metrics.first_divergence.iter().map(|place| place.map_or("-".to_owned(), |place| place.to_string()));
            let diverges = metrics.first_divergence.iter().any(Option::is_some);
            [
                format!("{} : {}", pair.first, pair.second),
                share(metrics.token_match),
                metrics.common_tokens.to_string(),
                share(metrics.exact_bit),
                delta(metrics.max_delta),
                delta(metrics.mean_delta),
                delta(metrics.mean_kl),
                if diverges { places.collect::<Vec<_>>().join(" ") } else { "none".to_owned() },
            ]
        });
        if !self.pairs.is_empty() {
            let titles = [
                "pair",
                "token match",
                "common tokens",
                "exact-bit",
                "max abs Δlogp",
                "mean",
                "mean KL",
                "first divergence",
            ];
            write_table(out, titles, pairs)?;
        }
        self.failures.iter().try_for_each(|failure| writeln!(out, "DIFFERENT: {failure}"))?;
        match (self.agreed, self.pairs.is_empty() && self.routes.iter().all(|route| route.repeats == 1)) {
            (false, _) => Ok(()),
            (true, false) => writeln!(out, "The routes agree."),
            (true, true) => writeln!(out, "One run of one route was recorded, and nothing was compared."),
        }
    }
}
