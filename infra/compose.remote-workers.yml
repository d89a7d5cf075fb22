# Opens Redis and PostgreSQL on one private address, for workers on other machines.
services:
  redis:
    ports:
      - ${PRIVATE_ADDRESS:?Set it in .env}:6379:6379
  postgres:
    ports:
      - ${PRIVATE_ADDRESS:?Set it in .env}:5432:5432
