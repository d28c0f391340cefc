//! The ways in which events go missing.

use serde::{Deserialize, Serialize};

/// Why something is missing: the `cause` in a gap's `event`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Gap {
    #[error("MongoDB kept no image of the document for this change")]
    ImagesMissing,
    #[error("the oplog no longer reaches back to the checkpoint")]
    HistoryLost,
    #[error("the collection was dropped")]
    Dropped,
    #[error("the collection was renamed")]
    Renamed,
    #[error("another collection took its name, as with a restore, a rename or $out")]
    Replaced,
    #[error("the checkpoint is lost or does not fit the trail, as after a partial restore")]
    CheckpointLost,
}
