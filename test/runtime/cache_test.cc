#include "runtime/cache.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kiln/cache.h"
#include "kiln/log.h"

#include "runtime/cache_entry.h"
#include "runtime/memory_cache.h"
#include "test/support/environment.h"
#include "test/support/matchers.h"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::ScopedEnv;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string read_file(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

void write_file(const fs::path& file, const std::string& text) {
  std::ofstream(file, std::ios::binary) << text;
}

Code code_for(const CacheRequest& request) {
  const std::string text = "code of " + request.description + " by " + request.toolchain;
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

Origin fetch(const CacheRequest& request) {
  const CachedCode result = fetch_or_compile(request, [&] { return code_for(request); });
  EXPECT_EQ(*result.code, code_for(request));
  return result.origin;
}

// Leaves the cache as a new process would find it.
void forget_memory() {
  const test::TempDir empty;
  const ScopedEnv elsewhere("KILN_CACHE_DIR", empty.path());
  cache::clear();
}

// Runs `body` in `count` processes at once, and returns how many passed their expectations.
int passing_processes(int count, const std::function<void()>& body) {
  std::vector<pid_t> children(count);
  for (pid_t& child : children) {
    child = fork();
    if (child != 0) continue;
    EXPECT_NO_THROW(body());
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int passed = 0;
  for (const pid_t child : children) {
    int status = -1;
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0) ++passed;
  }
  return passed;
}

class CacheTest : public testing::Test {
 protected:
  CacheTest() {
    forget_memory();
    set_log_sink([this](LogLevel level, std::string_view message) {
      const std::scoped_lock lock(log_mutex);
      (level == LogLevel::Warning ? warnings : notes).emplace_back(message);
    });
  }
  ~CacheTest() override { set_log_sink(nullptr); }

  void expect_memory_only(const std::string& cause) {
    EXPECT_EQ(fetch(gemv), Origin::Compiled);
    EXPECT_EQ(fetch(gelu), Origin::Compiled);
    EXPECT_EQ(fetch(gemv), Origin::MemoryCache);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr(cause)));
  }

  const CacheRequest gemv{"gpu", "gemv", "compiler 1"};
  const CacheRequest gelu{"gpu", "gelu", "compiler 1"};
  const test::TempDir temp;
  const fs::path root = temp / "nested/cache";
  const fs::path gemv_file = root / "gpu" / cache_key(gemv);
  const ScopedEnv cache_dir{"KILN_CACHE_DIR", root};
  std::mutex log_mutex;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

TEST_F(CacheTest, LooksInMemoryThenOnDisk) {
  const cache::Statistics before = cache::statistics();
  EXPECT_EQ(fetch(gemv), Origin::Compiled);
  EXPECT_EQ(fetch(gemv), Origin::MemoryCache);
  forget_memory();
  EXPECT_EQ(fetch(gemv), Origin::DiskCache);
  EXPECT_EQ(fetch(gemv), Origin::MemoryCache);

  const cache::Statistics after = cache::statistics();
  EXPECT_EQ(after.compilations - before.compilations, 1);
  EXPECT_EQ(after.disk_hits - before.disk_hits, 1);
  EXPECT_EQ(after.memory_hits - before.memory_hits, 2);
  EXPECT_THAT(notes, ElementsAre(HasSubstr("miss"), HasSubstr("memory hit"), HasSubstr("disk hit"),
                                 HasSubstr("memory hit")));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(CacheTest, AnyDifferenceIsAMiss) {
  for (const CacheRequest& request : std::vector<CacheRequest>{{"d", "ab", "c"},
                                                               {"e", "ab", "c"},
                                                               {"d", "ax", "c"},
                                                               {"d", "ab", "x"},
                                                               {"d", "a", "bc"}}) {
    EXPECT_EQ(fetch(request), Origin::Compiled);
  }
  EXPECT_EQ(cache::list().size(), 5);
}

TEST_F(CacheTest, AMovedCacheHits) {
  fetch(gemv);
  forget_memory();
  fs::rename(root, temp / "moved");
  const ScopedEnv moved("KILN_CACHE_DIR", temp / "moved");
  EXPECT_EQ(fetch(gemv), Origin::DiskCache);
}

TEST_F(CacheTest, TheEnvironmentPicksTheFolder) {
  const ScopedEnv home("HOME", temp / "home");
  const ScopedEnv xdg("XDG_CACHE_HOME", temp / "xdg");
  EXPECT_EQ(cache::directory(), root);
  const ScopedEnv empty("KILN_CACHE_DIR", "");
  EXPECT_EQ(cache::directory(), temp / "xdg/kiln");
  const ScopedEnv relative("XDG_CACHE_HOME", "xdg");
  EXPECT_EQ(cache::directory(), temp / "home/.cache/kiln");

  const ScopedEnv homeless("HOME", std::nullopt);
  EXPECT_EQ(cache::directory(), std::nullopt);
  EXPECT_EQ(fetch(gemv), Origin::Compiled);
  EXPECT_EQ(fetch(gemv), Origin::MemoryCache);
  EXPECT_THAT(cache::list(), IsEmpty());
  EXPECT_EQ(cache::clear(), 0);
}

TEST_F(CacheTest, FoldersArePrivate) {
  fetch(gemv);
  for (const fs::path& folder : {root.parent_path(), root, root / "gpu"}) {
    EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all) << folder;
  }
}

TEST_F(CacheTest, NothingIsWrittenOutsideIt) {
  const CacheRequest climbing{"../up", "gemv", "compiler 1"};
  fetch(climbing);
  EXPECT_TRUE(fs::exists(root / "_._up" / cache_key(climbing)));

  fetch(gelu);
  write_file(temp / "outside", "mine");
  fs::create_symlink(temp / "outside", gemv_file);
  EXPECT_EQ(fetch(gemv), Origin::Compiled);
  EXPECT_EQ(read_file(temp / "outside"), "mine");
}

TEST_F(CacheTest, ADamagedEntryIsRepaired) {
  fetch(gemv);
  const CacheRequest newer{"gpu", "gemv", "compiler 2"};
  fetch(newer);
  const std::string whole = read_file(gemv_file);
  std::vector<std::string> damaged = {whole + 'x', read_file(root / "gpu" / cache_key(newer))};
  for (std::size_t i = 0; i < whole.size(); ++i) {
    damaged.push_back(whole.substr(0, i));
    damaged.push_back(whole);
    damaged.back()[i] ^= 0x40;
  }
  for (const std::string& contents : damaged) {
    write_file(gemv_file, contents);
    forget_memory();
    ASSERT_EQ(fetch(gemv), Origin::Compiled);
    ASSERT_EQ(read_file(gemv_file), whole);
  }
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(CacheTest, APathThatIsAFileWarnsOnce) {
  fs::create_directory(root.parent_path());
  write_file(root, "mine");
  expect_memory_only("Not a directory");
  EXPECT_THAT(cache::list, test::ThrowsError(ErrorCode::Io, root));
  EXPECT_EQ(read_file(root), "mine");
}

TEST_F(CacheTest, AFolderThatStrangersCanWriteToIsNotTrusted) {
  fetch(gemv);
  for (const fs::path& folder : {root, root / "gpu"}) {
    forget_memory();
    fs::permissions(folder, fs::perms::all);
    expect_memory_only("not trusted");
    fs::permissions(folder, fs::perms::owner_all);
  }
}

TEST_F(CacheTest, AFailedWriteLeavesNoFile) {
  const auto on_a_full_disk = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit ten_bytes{10, 10};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &ten_bytes), 0);
    expect_memory_only("too large");
  };
  EXPECT_EQ(passing_processes(1, on_a_full_disk), 1);
  EXPECT_TRUE(fs::is_empty(root / "gpu"));
}

TEST_F(CacheTest, AFailedCompilationIsNotCached) {
  const auto failing = []() -> Code { throw Error(ErrorCode::Compilation, "the log"); };
  EXPECT_THAT([&] { fetch_or_compile(gemv, failing); },
              test::ThrowsError(ErrorCode::Compilation, "the log"));
  EXPECT_THAT(cache::list(), IsEmpty());
  EXPECT_EQ(fetch(gemv), Origin::Compiled);
}

TEST_F(CacheTest, ThreadsShareOneCompilation) {
  std::atomic<int> compilations = 0;
  const auto slow_compile = [&] {
    ++compilations;
    std::this_thread::sleep_for(50ms);
    return code_for(gemv);
  };
  std::vector<std::future<CachedCode>> results(16);
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] { return fetch_or_compile(gemv, slow_compile); });
  }
  for (auto& result : results) EXPECT_EQ(*result.get().code, code_for(gemv));
  EXPECT_EQ(compilations, 1);
}

TEST_F(CacheTest, DifferentKernelsCompileInParallel) {
  std::future<Origin> other;
  fetch_or_compile(gemv, [&] {
    other = std::async(std::launch::async, fetch, gelu);
    EXPECT_EQ(other.wait_for(30s), std::future_status::ready);
    return code_for(gemv);
  });
  EXPECT_EQ(other.get(), Origin::Compiled);
}

TEST_F(CacheTest, ProcessesFillOneCache) {
  const auto fetch_all = [&] {
    for (int i = 0; i < 20; ++i) fetch({"gpu", std::to_string(i), "compiler 1"});
    EXPECT_THAT(warnings, IsEmpty());
  };
  EXPECT_EQ(passing_processes(16, fetch_all), 16);
  const std::uint64_t compilations = cache::statistics().compilations;
  fetch_all();
  EXPECT_EQ(cache::statistics().compilations, compilations);
  EXPECT_EQ(std::distance(fs::directory_iterator(root / "gpu"), {}), 20);
}

TEST_F(CacheTest, ListsInOrderWithDamagedEntries) {
  EXPECT_THAT(cache::list(), IsEmpty());
  fetch(gemv);
  fetch({"cpu", "relu", "compiler 1"});
  write_file(gemv_file, "cut");
  EXPECT_THAT(cache::list(), ElementsAre(testing::FieldsAre("cpu", testing::_, "relu", testing::_),
                                         testing::FieldsAre("gpu", cache_key(gemv), "", 3)));
}

TEST_F(CacheTest, ClearDeletesOnlyEntries) {
  const CachedCode held = fetch_or_compile(gemv, [&] { return code_for(gemv); });
  fetch({"cpu", "relu", "compiler 1"});
  fs::create_directory(temp / "linked");
  fs::create_directory_symlink(temp / "linked", root / "link");
  const std::vector<fs::path> foreign = {root / "notes.txt", root / "gpu" / std::string(32, 'a'),
                                         temp / "linked" / cache_key(gemv)};
  for (const fs::path& file : foreign) write_file(file, "mine");

  EXPECT_EQ(cache::clear(), 2);
  for (const fs::path& file : foreign) EXPECT_EQ(read_file(file), "mine") << file;
  EXPECT_FALSE(fs::exists(root / "cpu"));
  EXPECT_EQ(*held.code, code_for(gemv));
  EXPECT_EQ(fetch(gemv), Origin::Compiled);
}

TEST(MemoryCacheTest, DropsTheLeastRecentlyUsed) {
  MemoryCache memory(2500);
  std::string produced;
  for (const char key : std::string("abacabHHab")) {
    const std::size_t size = key == 'H' ? 5000 : 1000;  // One is too large to keep.
    const auto code = memory.fetch({key}, [&] {
      produced += key;
      return Code(size);
    });
    EXPECT_EQ(code->size(), size);
  }
  EXPECT_EQ(produced, "abcbHH");
}

}  // namespace
}  // namespace kiln::runtime
