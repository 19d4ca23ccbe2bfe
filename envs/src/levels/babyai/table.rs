//! A row for each id: its budget in millions of frames, its layout, how it is built, and any step limit that
//! does not follow from its mission.

use super::open::NamedBy;
use super::synth::{
    BOSS, BOSS_NO_UNLOCK, GO_TO_SEQ, Grammar, MINI_BOSS, PICKUP_LOC, SYNTH, SYNTH_LOC, SYNTH_SEQ,
};
use super::{go_to, open, pickup, put_next};
use crate::builder::Layout;
use crate::cell::Color;
use crate::levels::{Level, babyai, rooms};

const EITHER: &[NamedBy] = &[NamedBy::Color, NamedBy::Location];
const RED_BLUE: Option<[Color; 2]> = Some([Color::Red, Color::Blue]);

const fn room(size: i32) -> Layout {
    rooms(size, 1, 1)
}

const fn maze(room_size: i32) -> Layout {
    rooms(room_size, 3, 3)
}

#[rustfmt::skip]
pub static LEVELS: &[Level] = &[
    babyai("BabyAI-GoToRedBallGrey-v0", 1, room(8), |b| go_to::red_ball(b, 7, true)),
    babyai("BabyAI-GoToRedBall-v0", 1, room(8), |b| go_to::red_ball(b, 7, false)),
    babyai("BabyAI-GoToRedBallNoDists-v0", 1, room(8), |b| go_to::red_ball(b, 0, false)),
    babyai("BabyAI-GoToRedBlueBall-v0", 1, room(8), go_to::red_or_blue_ball),
    babyai("BabyAI-GoToObj-v0", 1, room(8), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjS4-v0", 1, room(4), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjS6-v1", 1, room(6), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToLocal-v0", 1, room(8), |b| go_to::object(b, 8)),
    babyai("BabyAI-GoToLocalS5N2-v0", 1, room(5), |b| go_to::object(b, 2)),
    babyai("BabyAI-GoToLocalS6N2-v0", 1, room(6), |b| go_to::object(b, 2)),
    babyai("BabyAI-GoToLocalS6N3-v0", 1, room(6), |b| go_to::object(b, 3)),
    babyai("BabyAI-GoToLocalS6N4-v0", 1, room(6), |b| go_to::object(b, 4)),
    babyai("BabyAI-GoToLocalS7N4-v0", 1, room(7), |b| go_to::object(b, 4)),
    babyai("BabyAI-GoToLocalS7N5-v0", 1, room(7), |b| go_to::object(b, 5)),
    babyai("BabyAI-GoToLocalS8N2-v0", 1, room(8), |b| go_to::object(b, 2)),
    babyai("BabyAI-GoToLocalS8N3-v0", 1, room(8), |b| go_to::object(b, 3)),
    babyai("BabyAI-GoToLocalS8N4-v0", 1, room(8), |b| go_to::object(b, 4)),
    babyai("BabyAI-GoToLocalS8N5-v0", 1, room(8), |b| go_to::object(b, 5)),
    babyai("BabyAI-GoToLocalS8N6-v0", 1, room(8), |b| go_to::object(b, 6)),
    babyai("BabyAI-GoToLocalS8N7-v0", 1, room(8), |b| go_to::object(b, 7)),
    babyai("BabyAI-GoTo-v0", 30, maze(8), |b| go_to::object(b, 18)),
    babyai("BabyAI-GoToOpen-v0", 30, maze(8), |b| go_to::object_with_open_doors(b, 18)),
    babyai("BabyAI-GoToObjMaze-v0", 30, maze(8), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjMazeOpen-v0", 30, maze(8), |b| go_to::object_with_open_doors(b, 1)),
    babyai("BabyAI-GoToObjMazeS4R2-v0", 5, rooms(4, 2, 2), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjMazeS4-v0", 30, maze(4), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjMazeS5-v0", 30, maze(5), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjMazeS6-v0", 30, maze(6), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToObjMazeS7-v0", 30, maze(7), |b| go_to::object(b, 1)),
    babyai("BabyAI-GoToImpUnlock-v1", 30, maze(8), go_to::object_in_locked_room),
    babyai("BabyAI-GoToSeq-v0", 30, maze(8), |b| GO_TO_SEQ.build(b)),
    babyai("BabyAI-GoToSeqS5R2-v0", 30, rooms(5, 2, 2), |b| Grammar { objects: 4, ..GO_TO_SEQ }.build(b)),
    babyai("BabyAI-GoToDoor-v0", 2, maze(7), go_to::door),
    babyai("BabyAI-GoToObjDoor-v0", 2, maze(8), go_to::object_or_door),
    babyai("BabyAI-Open-v0", 30, maze(8), open::in_maze),
    babyai("BabyAI-OpenRedDoor-v0", 1, rooms(5, 2, 1), open::red_door),
    babyai("BabyAI-OpenDoor-v0", 2, maze(8), |b| open::one_of_four(b, EITHER, false)),
    babyai("BabyAI-OpenDoorDebug-v0", 2, maze(8), |b| open::one_of_four(b, EITHER, true)),
    babyai("BabyAI-OpenDoorColor-v0", 2, maze(8), |b| open::one_of_four(b, &[NamedBy::Color], false)),
    babyai("BabyAI-OpenDoorLoc-v0", 2, maze(8), |b| open::one_of_four(b, &[NamedBy::Location], false)),
    babyai("BabyAI-OpenTwoDoors-v0", 2, maze(6), |b| open::two_doors(b, None, false)).limit(720),
    babyai("BabyAI-OpenRedBlueDoors-v0", 2, maze(6), |b| open::two_doors(b, RED_BLUE, false)).limit(720),
    babyai("BabyAI-OpenRedBlueDoorsDebug-v0", 2, maze(6), |b| open::two_doors(b, RED_BLUE, true)).limit(720),
    babyai("BabyAI-OpenDoorsOrderN2-v0", 5, maze(6), |b| open::in_order::<2>(b, false)).limit(720),
    babyai("BabyAI-OpenDoorsOrderN4-v0", 5, maze(6), |b| open::in_order::<4>(b, false)).limit(720),
    babyai("BabyAI-OpenDoorsOrderN2Debug-v1", 5, maze(6), |b| open::in_order::<2>(b, true)).limit(720),
    babyai("BabyAI-OpenDoorsOrderN4Debug-v1", 5, maze(6), |b| open::in_order::<4>(b, true)).limit(720),
    babyai("BabyAI-Unlock-v1", 30, maze(8), open::locked_in_maze),
    babyai("BabyAI-UnlockLocal-v0", 5, maze(8), |b| open::locked_nearby(b, 0, false)),
    babyai("BabyAI-UnlockLocalDist-v0", 5, maze(8), |b| open::locked_nearby(b, 3, false)),
    babyai("BabyAI-KeyInBox-v0", 5, maze(8), |b| open::locked_nearby(b, 0, true)),
    babyai("BabyAI-ActionObjDoor-v0", 5, maze(7), open::or_other_action),
    babyai("BabyAI-Pickup-v0", 30, maze(8), |b| pickup::in_maze(b, 18, false)),
    babyai("BabyAI-UnblockPickup-v0", 30, maze(8), |b| pickup::in_maze(b, 20, true)),
    babyai("BabyAI-PickupLoc-v0", 5, room(8), |b| PICKUP_LOC.build(b)),
    babyai("BabyAI-PickupDist-v0", 2, room(7), |b| pickup::among_distractors(b, false)),
    babyai("BabyAI-PickupDistDebug-v0", 2, room(7), |b| pickup::among_distractors(b, true)),
    babyai("BabyAI-PickupAbove-v0", 10, maze(6), pickup::in_room_above).limit(288),
    babyai("BabyAI-UnlockPickup-v0", 10, rooms(6, 2, 1), |b| pickup::behind_locked_door(b, 0)).limit(72),
    babyai("BabyAI-UnlockPickup-v1", 10, rooms(6, 2, 1), |b| pickup::behind_locked_door(b, 0)).limit(288),
    babyai("BabyAI-UnlockPickupDist-v0", 10, rooms(6, 2, 1), |b| pickup::behind_locked_door(b, 4)).limit(72),
    babyai("BabyAI-UnlockPickupDist-v1", 10, rooms(6, 2, 1), |b| pickup::behind_locked_door(b, 4)).limit(288),
    babyai("BabyAI-BlockedUnlockPickup-v0", 30, rooms(6, 2, 1), pickup::behind_blocked_door).limit(576),
    babyai("BabyAI-UnlockToUnlock-v0", 30, rooms(6, 3, 1), pickup::behind_two_locks).limit(1080),
    babyai("BabyAI-FindObjS5-v0", 30, maze(5), pickup::only_object).limit(500),
    babyai("BabyAI-FindObjS6-v0", 30, maze(6), pickup::only_object).limit(720),
    babyai("BabyAI-FindObjS7-v0", 30, maze(7), pickup::only_object).limit(980),
    babyai("BabyAI-KeyCorridor-v0", 30, maze(6), pickup::off_key_corridor).limit(1080),
    babyai("BabyAI-KeyCorridorS3R1-v0", 5, rooms(3, 3, 1), pickup::off_key_corridor).limit(270),
    babyai("BabyAI-KeyCorridorS3R2-v0", 5, rooms(3, 3, 2), pickup::off_key_corridor).limit(270),
    babyai("BabyAI-KeyCorridorS3R3-v0", 30, rooms(3, 3, 3), pickup::off_key_corridor).limit(270),
    babyai("BabyAI-KeyCorridorS4R3-v0", 30, rooms(4, 3, 3), pickup::off_key_corridor).limit(480),
    babyai("BabyAI-KeyCorridorS5R3-v0", 30, rooms(5, 3, 3), pickup::off_key_corridor).limit(750),
    babyai("BabyAI-KeyCorridorS6R3-v0", 30, rooms(6, 3, 3), pickup::off_key_corridor).limit(1080),
    babyai("BabyAI-OneRoomS8-v0", 2, room(8), pickup::only_ball),
    babyai("BabyAI-OneRoomS12-v0", 2, room(12), pickup::only_ball),
    babyai("BabyAI-OneRoomS16-v0", 2, room(16), pickup::only_ball),
    babyai("BabyAI-OneRoomS20-v0", 2, room(20), pickup::only_ball),
    babyai("BabyAI-PutNext-v0", 30, maze(8), |b| put_next::in_maze(b, 18)),
    babyai("BabyAI-PutNextLocal-v0", 3, room(8), |b| put_next::local(b, 8)),
    babyai("BabyAI-PutNextLocalS5N3-v0", 3, room(5), |b| put_next::local(b, 3)),
    babyai("BabyAI-PutNextLocalS6N4-v0", 3, room(6), |b| put_next::local(b, 4)),
    babyai("BabyAI-PutNextS4N1-v0", 10, rooms(4, 2, 1), |b| put_next::across(b, 1, false)).limit(128),
    babyai("BabyAI-PutNextS5N1-v0", 10, rooms(5, 2, 1), |b| put_next::across(b, 1, false)).limit(200),
    babyai("BabyAI-PutNextS5N2-v0", 10, rooms(5, 2, 1), |b| put_next::across(b, 2, false)).limit(200),
    babyai("BabyAI-PutNextS6N3-v0", 10, rooms(6, 2, 1), |b| put_next::across(b, 3, false)).limit(288),
    babyai("BabyAI-PutNextS7N4-v0", 10, rooms(7, 2, 1), |b| put_next::across(b, 4, false)).limit(392),
    babyai("BabyAI-PutNextS5N2Carrying-v1", 5, rooms(5, 2, 1), |b| put_next::across(b, 2, true)).limit(200),
    babyai("BabyAI-PutNextS6N3Carrying-v1", 5, rooms(6, 2, 1), |b| put_next::across(b, 3, true)).limit(288),
    babyai("BabyAI-PutNextS7N4Carrying-v1", 5, rooms(7, 2, 1), |b| put_next::across(b, 4, true)).limit(392),
    babyai("BabyAI-MoveTwoAcrossS5N2-v0", 30, rooms(5, 2, 1), |b| put_next::two_across(b, 2)).limit(400),
    babyai("BabyAI-MoveTwoAcrossS8N9-v0", 30, rooms(8, 2, 1), |b| put_next::two_across(b, 9)).limit(1024),
    babyai("BabyAI-Synth-v0", 30, maze(8), |b| SYNTH.build(b)),
    babyai("BabyAI-SynthS5R2-v0", 30, rooms(5, 3, 2), |b| SYNTH.build(b)),
    babyai("BabyAI-SynthS5R2-v1", 30, rooms(5, 2, 2), |b| Grammar { objects: 7, ..SYNTH }.build(b)),
    babyai("BabyAI-SynthLoc-v0", 30, maze(8), |b| SYNTH_LOC.build(b)),
    babyai("BabyAI-SynthSeq-v0", 30, maze(8), |b| SYNTH_SEQ.build(b)),
    babyai("BabyAI-MiniBossLevel-v0", 30, rooms(5, 2, 2), |b| MINI_BOSS.build(b)),
    babyai("BabyAI-BossLevel-v0", 30, maze(8), |b| BOSS.build(b)),
    babyai("BabyAI-BossLevelNoUnlock-v0", 30, maze(8), |b| BOSS_NO_UNLOCK.build(b)),
];
