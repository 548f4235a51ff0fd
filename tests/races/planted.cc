// Has a race, to show that sift.py lets one through.

#include <string>
#include <thread>

int main() {
  std::string shared = "a";
  const std::jthread one([&] { shared[0] = 'b'; });
  const std::jthread other([&] { shared[0] = 'c'; });
}
