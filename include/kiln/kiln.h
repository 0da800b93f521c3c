#pragma once

// The whole public API, but for kiln/plugin.h, which only a plugin needs, and kiln/c_api.h and
// kiln/dlpack.h, which need DLPack's header.

#include "kiln/bundle.h"
#include "kiln/by_name.h"
#include "kiln/cache.h"
#include "kiln/checkpoint.h"
#include "kiln/device.h"
#include "kiln/dtype.h"
#include "kiln/error.h"
#include "kiln/expr.h"
#include "kiln/formula.h"
#include "kiln/graph.h"
#include "kiln/ir.h"
#include "kiln/kernel.h"
#include "kiln/load_plugin.h"
#include "kiln/log.h"
#include "kiln/offline.h"
#include "kiln/ops.h"
#include "kiln/paddle.h"
#include "kiln/platform.h"
#include "kiln/schedule.h"
#include "kiln/shard.h"
#include "kiln/target.h"
#include "kiln/timing.h"
#include "kiln/tuning.h"
#include "kiln/weights.h"
