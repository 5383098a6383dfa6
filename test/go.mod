module evenkeel.example/evenkeel/test

go 1.26.0

require evenkeel.example/evenkeel v0.0.0

replace evenkeel.example/evenkeel => ..
