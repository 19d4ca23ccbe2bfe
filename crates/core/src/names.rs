//! Help for a name that matches nothing.

/// Names the valid names that are nearest to `typed`, as the tail of an error message.
pub fn suggest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    // No valid name is long, and the edit distance costs the product of the two lengths.
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let mut ranked: Vec<(f64, &str)> = valid
        .into_iter()
        .map(|name| {
            let lower = name.to_lowercase();
            let contained = if lower.contains(&typed) { 1.0 } else { 0.0 };
            let closeness = strsim::normalized_damerau_levenshtein(&typed, &lower);
            (contained + closeness + strsim::sorensen_dice(&typed, &lower), name)
        })
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<&str> = ranked.iter().take(3).map(|&(_, name)| name).collect();
    if nearest.is_empty() {
        "there are none".into()
    } else {
        format!("the nearest are {}", nearest.join(", "))
    }
}

#[test]
fn the_nearest_name_comes_first() {
    let valid = ["see_obj", "steps_to_go", "see_door", "expert_action", "bot_action"];
    assert!(suggest("see_dor", valid).starts_with("the nearest are see_door,"));
    assert!(suggest("Expert", valid).starts_with("the nearest are expert_action,"));
}
