//! Prints figures.

pub(crate) fn heading(text: &str) {
    println!("\n## {text}");
}

pub(crate) fn figure(name: &str, value: impl std::fmt::Display) {
    println!("{name:<58} {value}");
}

/// What a comparison comes to.
pub(crate) fn result(name: &str, value: f64) {
    figure(&format!("=> {name}"), format_args!("{value:>9.2}"));
}

/// The median of the turns' ratios, and their middle half, which shows how far to trust it.
pub(crate) fn ratio(name: &str, ratios: &[f64]) {
    let [low, high] = [0.25, 0.75].map(|share| percentile(ratios.iter().copied(), share));
    let middle = median(ratios.iter().copied());
    figure(
        &format!("=> {name}"),
        format_args!("{middle:>9.2}  ({low:.2} to {high:.2})"),
    );
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    // Of an even number, neither of the two in the middle is favoured.
    let values = Vec::from_iter(values);
    let lower = -percentile(values.iter().map(|value| -value), 0.5);
    lower.midpoint(percentile(values, 0.5))
}

pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
        .get((values.len() as f64 * share) as usize)
        .copied()
        .unwrap_or(f64::NAN)
}
