// Sends an MPU-6050's readings to sightmark's "text" driver, 100 times a second at 115200 baud:
//   micros,gx,gy,gz,ax,ay,az*checksum      in rad/s and m/s²
// It needs only the Wire library.

#include <Wire.h>

const uint8_t ADDRESS = 0x68;
const unsigned long PERIOD_US = 10000;
const float RAD_S_PER_COUNT = 1000.0 / 32768 * 3.14159265 / 180;
const float M_S2_PER_COUNT = 8.0 / 32768 * 9.80665;

// Passes text on to the port, and keeps the XOR of its bytes.
struct Checksummed : Print {
  uint8_t sum = 0;
  size_t write(uint8_t byte) override {
    sum ^= byte;
    return Serial.write(byte);
  }
};

unsigned long dueUs;
bool isAwake = false;

bool setRegister(uint8_t number, uint8_t value) {
  Wire.beginTransmission(ADDRESS);
  Wire.write(number);
  Wire.write(value);
  return Wire.endTransmission() == 0;
}

bool wake() {
  return setRegister(0x6B, 0x01)      // run from the gyro's clock
         && setRegister(0x1A, 0x03)   // low-pass at 42 Hz, under half of our rate
         && setRegister(0x1B, 0x10)   // up to 1000 deg/s
         && setRegister(0x1C, 0x10);  // up to 8 g
}

// Acceleration x, y, z; temperature; rate x, y, z.
bool readCounts(int16_t counts[7]) {
  Wire.beginTransmission(ADDRESS);
  Wire.write(0x3B);
  if (Wire.endTransmission(false) != 0 || Wire.requestFrom(ADDRESS, (uint8_t)14) != 14) return false;
  for (int i = 0; i < 7; i++) {
    uint16_t high = Wire.read();
    counts[i] = (int16_t)(high << 8 | Wire.read());
  }
  return counts[0] || counts[1] || counts[2];  // after a power dip it sleeps, and reads zeros
}

void setup() {
  Serial.begin(115200);
  Wire.begin();
  Wire.setClock(400000);
  dueUs = micros();
}

void loop() {
  unsigned long nowUs = micros();
  if ((long)(nowUs - dueUs) < 0) return;
  dueUs = nowUs - dueUs > PERIOD_US ? nowUs + PERIOD_US : dueUs + PERIOD_US;

  int16_t counts[7];
  if (!isAwake || !readCounts(counts)) {
    isAwake = wake();
    return;
  }
  Checksummed line;
  line.print(nowUs);
  for (int i = 0; i < 6; i++) {
    line.print(',');
    if (i < 3) line.print(counts[4 + i] * RAD_S_PER_COUNT, 4);
    else line.print(counts[i - 3] * M_S2_PER_COUNT, 3);
  }
  Serial.print(line.sum < 16 ? "*0" : "*");
  Serial.println(line.sum, HEX);
}
