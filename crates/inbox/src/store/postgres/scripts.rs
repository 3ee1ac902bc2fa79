//! The SQL that makes an inbox.

macro_rules! script {
    ($($path:literal),+) => {
        concat!($(include_str!(concat!("../../../sql/postgres/", $path, ".sql"))),+)
    };
}

/// Tables and indexes. A released one is never edited.
pub(super) const MIGRATIONS: &[&str] = &[script!("migrations/0001"), script!("migrations/0002")];
pub(super) const FORMAT: usize = MIGRATIONS.len();

pub(super) const UNINSTALL: &str = script!("uninstall");
pub(super) const GRANTS: &str = script!("grants");

/// All that holds no data, which is replaced whole. Nodes of one format share these, whatever their
/// release, so a change to what a function takes or gives needs a new format.
pub(super) fn functions() -> String {
    script!(
        "functions/views",
        "functions/shared",
        "functions/counts",
        "functions/admit",
        "functions/admit_plain",
        "functions/consumers",
        "functions/console",
        "functions/catch_up",
        "functions/survey",
        "functions/claim",
        "functions/work",
        "functions/tidy",
        "functions/browse",
        "functions/index",
        "functions/refused",
        "functions/settings"
    )
    .replace("_vN", &format!("_v{FORMAT}"))
}
