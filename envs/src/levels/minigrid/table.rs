//! A row for each id: its budget in millions of frames, its layout, how it is built, and its step limit.

use super::locks::Hindrance::{Ball, BallFirst, KeyInBox, Lock};
use super::locks::{
    door_key, key_corridor, locked_room, obstructed_door, obstructed_maze, unlock, unlock_pickup,
};
use super::multi_room::chain;
use super::navigation::{crossing, empty, four_rooms, lava_gap, lava_strips, maze, moving_balls};
use super::objects::{fetch, go_to_door, go_to_object, memory, playground, put_near, red_blue_doors};
use crate::builder::{Layout, Room};
use crate::cell::Cell;
use crate::geometry::at;
use crate::levels::scenes::MIDDLE;
use crate::levels::{Level, minigrid, rooms};

const EAST: Room = at(2, 1);

const fn square(size: i32) -> Layout {
    Layout::walled(size, size)
}

#[rustfmt::skip]
pub static LEVELS: &[Level] = &[
    minigrid("MiniGrid-Empty-5x5-v0", 1, square(5), |b| empty(b, false)).limit(100).see_through(),
    minigrid("MiniGrid-Empty-Random-5x5-v0", 1, square(5), |b| empty(b, true)).limit(100).see_through(),
    minigrid("MiniGrid-Empty-6x6-v0", 1, square(6), |b| empty(b, false)).limit(144).see_through(),
    minigrid("MiniGrid-Empty-Random-6x6-v0", 1, square(6), |b| empty(b, true)).limit(144).see_through(),
    minigrid("MiniGrid-Empty-8x8-v0", 1, square(8), |b| empty(b, false)).limit(256).see_through(),
    minigrid("MiniGrid-Empty-16x16-v0", 1, square(16), |b| empty(b, false)).limit(1024).see_through(),
    minigrid("MiniGrid-Dynamic-Obstacles-5x5-v0", 10, square(5), |b| moving_balls(b, 2, false)).limit(100).dynamic(),
    minigrid("MiniGrid-Dynamic-Obstacles-Random-5x5-v0", 10, square(5), |b| moving_balls(b, 2, true)).limit(100).dynamic(),
    minigrid("MiniGrid-Dynamic-Obstacles-6x6-v0", 10, square(6), |b| moving_balls(b, 3, false)).limit(144).dynamic(),
    minigrid("MiniGrid-Dynamic-Obstacles-Random-6x6-v0", 10, square(6), |b| moving_balls(b, 3, true)).limit(144).dynamic(),
    minigrid("MiniGrid-Dynamic-Obstacles-8x8-v0", 10, square(8), |b| moving_balls(b, 4, false)).limit(256).dynamic(),
    minigrid("MiniGrid-Dynamic-Obstacles-16x16-v0", 10, square(16), |b| moving_balls(b, 8, false)).limit(1024).dynamic(),
    minigrid("MiniGrid-DistShift1-v0", 1, Layout::walled(9, 7), |b| lava_strips(b, 2)).limit(252).see_through(),
    minigrid("MiniGrid-DistShift2-v0", 1, Layout::walled(9, 7), |b| lava_strips(b, 5)).limit(252).see_through(),
    minigrid("MiniGrid-LavaGapS5-v0", 2, square(5), lava_gap).limit(100),
    minigrid("MiniGrid-LavaGapS6-v0", 2, square(6), lava_gap).limit(144),
    minigrid("MiniGrid-LavaGapS7-v0", 2, square(7), lava_gap).limit(196),
    minigrid("MiniGrid-FourRooms-v0", 10, rooms(10, 2, 2), four_rooms).limit(100),
    minigrid("MiniGrid-LavaCrossingS9N1-v0", 10, square(9), |b| crossing(b, 1, Cell::LAVA)).limit(324),
    minigrid("MiniGrid-LavaCrossingS9N2-v0", 10, square(9), |b| crossing(b, 2, Cell::LAVA)).limit(324),
    minigrid("MiniGrid-LavaCrossingS9N3-v0", 10, square(9), |b| crossing(b, 3, Cell::LAVA)).limit(324),
    minigrid("MiniGrid-LavaCrossingS11N5-v0", 10, square(11), |b| crossing(b, 5, Cell::LAVA)).limit(484),
    minigrid("MiniGrid-SimpleCrossingS9N1-v0", 10, square(9), |b| crossing(b, 1, Cell::WALL)).limit(324),
    minigrid("MiniGrid-SimpleCrossingS9N2-v0", 10, square(9), |b| crossing(b, 2, Cell::WALL)).limit(324),
    minigrid("MiniGrid-SimpleCrossingS9N3-v0", 10, square(9), |b| crossing(b, 3, Cell::WALL)).limit(324),
    minigrid("MiniGrid-SimpleCrossingS11N5-v0", 10, square(11), |b| crossing(b, 5, Cell::WALL)).limit(484),
    minigrid("MiniGrid-MazeS9-v0", 30, square(9), |b| maze(b, Cell::WALL)).limit(324),
    minigrid("MiniGrid-MazeS11-v0", 30, square(11), |b| maze(b, Cell::WALL)).limit(484),
    minigrid("MiniGrid-MazeS15-v0", 30, square(15), |b| maze(b, Cell::WALL)).limit(900),
    minigrid("MiniGrid-MazeLavaS9-v0", 30, square(9), |b| maze(b, Cell::LAVA)).limit(324),
    minigrid("MiniGrid-MazeLavaS11-v0", 30, square(11), |b| maze(b, Cell::LAVA)).limit(484),
    minigrid("MiniGrid-MazeLavaS15-v0", 30, square(15), |b| maze(b, Cell::LAVA)).limit(900),
    minigrid("MiniGrid-MultiRoom-N2-S4-v0", 2, square(25), |b| chain(b, 2, 4)).limit(40),
    minigrid("MiniGrid-MultiRoom-N4-S5-v0", 30, square(25), |b| chain(b, 6, 5)).limit(120),
    minigrid("MiniGrid-MultiRoom-N4-S5-v1", 30, square(25), |b| chain(b, 4, 5)).limit(80),
    minigrid("MiniGrid-MultiRoom-N6-v0", 30, square(25), |b| chain(b, 6, 10)).limit(120),
    minigrid("MiniGrid-DoorKey-5x5-v0", 1, square(5), door_key).limit(250),
    minigrid("MiniGrid-DoorKey-6x6-v0", 2, square(6), door_key).limit(360),
    minigrid("MiniGrid-DoorKey-8x8-v0", 5, square(8), door_key).limit(640),
    minigrid("MiniGrid-DoorKey-16x16-v0", 30, square(16), door_key).limit(2560),
    minigrid("MiniGrid-Unlock-v0", 2, rooms(6, 2, 1), unlock).limit(288),
    minigrid("MiniGrid-UnlockPickup-v0", 10, rooms(6, 2, 1), |b| unlock_pickup(b, false)).limit(288),
    minigrid("MiniGrid-BlockedUnlockPickup-v0", 30, rooms(6, 2, 1), |b| unlock_pickup(b, true)).limit(576),
    minigrid("MiniGrid-KeyCorridorS3R1-v0", 5, rooms(3, 3, 1), key_corridor).limit(270),
    minigrid("MiniGrid-KeyCorridorS3R2-v0", 5, rooms(3, 3, 2), key_corridor).limit(270),
    minigrid("MiniGrid-KeyCorridorS3R3-v0", 30, rooms(3, 3, 3), key_corridor).limit(270),
    minigrid("MiniGrid-KeyCorridorS4R3-v0", 30, rooms(4, 3, 3), key_corridor).limit(480),
    minigrid("MiniGrid-KeyCorridorS5R3-v0", 30, rooms(5, 3, 3), key_corridor).limit(750),
    minigrid("MiniGrid-KeyCorridorS6R3-v0", 30, rooms(6, 3, 3), key_corridor).limit(1080),
    minigrid("MiniGrid-LockedRoom-v0", 30, square(19), locked_room).limit(190),
    minigrid("MiniGrid-ObstructedMaze-1Dl-v0", 30, rooms(6, 2, 1), |b| obstructed_door(b, Lock)).limit(288),
    minigrid("MiniGrid-ObstructedMaze-1Dlh-v0", 30, rooms(6, 2, 1), |b| obstructed_door(b, KeyInBox)).limit(288),
    minigrid("MiniGrid-ObstructedMaze-1Dlhb-v0", 30, rooms(6, 2, 1), |b| obstructed_door(b, Ball)).limit(288),
    minigrid("MiniGrid-ObstructedMaze-2Dl-v0", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 1, EAST, Lock)).limit(576),
    minigrid("MiniGrid-ObstructedMaze-2Dlh-v0", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 1, EAST, KeyInBox)).limit(576),
    minigrid("MiniGrid-ObstructedMaze-2Dlhb-v0", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 1, EAST, Ball)).limit(576),
    minigrid("MiniGrid-ObstructedMaze-2Dlhb-v1", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 1, EAST, BallFirst)).limit(576),
    minigrid("MiniGrid-ObstructedMaze-1Q-v0", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 1, MIDDLE, Ball)).limit(720),
    minigrid("MiniGrid-ObstructedMaze-1Q-v1", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 1, MIDDLE, BallFirst)).limit(720),
    minigrid("MiniGrid-ObstructedMaze-2Q-v0", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 2, EAST, Ball)).limit(1584),
    minigrid("MiniGrid-ObstructedMaze-2Q-v1", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 2, EAST, BallFirst)).limit(1584),
    minigrid("MiniGrid-ObstructedMaze-2Q-v2", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 2, MIDDLE, BallFirst)).limit(1584),
    minigrid("MiniGrid-ObstructedMaze-Full-v0", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 4, MIDDLE, Ball)).limit(3600),
    minigrid("MiniGrid-ObstructedMaze-Full-v1", 30, rooms(6, 3, 3), |b| obstructed_maze(b, 4, MIDDLE, BallFirst)).limit(3600),
    minigrid("MiniGrid-Fetch-5x5-N2-v0", 2, square(5), |b| fetch(b, 2)).limit(125).see_through(),
    minigrid("MiniGrid-Fetch-6x6-N2-v0", 2, square(6), |b| fetch(b, 2)).limit(180).see_through(),
    minigrid("MiniGrid-Fetch-8x8-N3-v0", 2, square(8), |b| fetch(b, 3)).limit(320).see_through(),
    minigrid("MiniGrid-GoToDoor-5x5-v0", 2, square(5), go_to_door).limit(100).see_through(),
    minigrid("MiniGrid-GoToDoor-6x6-v0", 2, square(6), go_to_door).limit(144).see_through(),
    minigrid("MiniGrid-GoToDoor-8x8-v0", 2, square(8), go_to_door).limit(256).see_through(),
    minigrid("MiniGrid-GoToObject-6x6-N2-v1", 2, square(6), go_to_object).limit(180).see_through(),
    minigrid("MiniGrid-GoToObject-8x8-N2-v1", 2, square(8), go_to_object).limit(320).see_through(),
    minigrid("MiniGrid-PutNear-6x6-N2-v1", 10, square(6), |b| put_near(b, 2)).limit(30).see_through(),
    minigrid("MiniGrid-PutNear-8x8-N3-v1", 10, square(8), |b| put_near(b, 3)).limit(40).see_through(),
    minigrid("MiniGrid-RedBlueDoors-6x6-v0", 5, Layout::walled(12, 6), red_blue_doors).limit(720),
    minigrid("MiniGrid-RedBlueDoors-8x8-v0", 5, Layout::walled(16, 8), red_blue_doors).limit(1280),
    minigrid("MiniGrid-MemoryS7-v0", 5, square(7), |b| memory(b, false)).limit(245),
    minigrid("MiniGrid-MemoryS9-v0", 30, square(9), |b| memory(b, false)).limit(405),
    minigrid("MiniGrid-MemoryS11-v0", 30, square(11), |b| memory(b, false)).limit(605),
    minigrid("MiniGrid-MemoryS13-v0", 30, square(13), |b| memory(b, false)).limit(845),
    minigrid("MiniGrid-MemoryS13Random-v0", 30, square(13), |b| memory(b, true)).limit(845),
    minigrid("MiniGrid-MemoryS17Random-v0", 30, square(17), |b| memory(b, true)).limit(1445),
    minigrid("MiniGrid-Playground-v0", 1, square(19), playground).limit(100),
];
